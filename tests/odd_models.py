"""Models that mislead a plain stopwatch. Each call truly costs COST_MS. Loaded as FILE.py:NAME."""

import asyncio
import dataclasses
import io
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import torch
from torch import nn

COST_MS = 20


def work(x, times=1.0):
    time.sleep(times * COST_MS / 1e3)
    return x + 1


def _with_input(model):
    return model, torch.ones(1, 4)


def generator():
    return _with_input(lambda x: (work(x, 0.5) for _ in range(2)))


def coroutine():
    async def model(x):
        await asyncio.sleep(0)
        return work(x)

    return _with_input(model)


def async_generator():
    async def model(x):
        yield work(x)

    return _with_input(model)


def future():
    pool = ThreadPoolExecutor(1)
    return _with_input(lambda x: pool.submit(work, x))


def futures_in_a_dict():
    pool = ThreadPoolExecutor(1)
    return _with_input(lambda x: {"x": x, "parts": [pool.submit(work, x, 0.5) for _ in range(2)]})


@dataclasses.dataclass(slots=True)
class Ticket:
    result: object


def future_in_an_object():
    pool = ThreadPoolExecutor(1)
    return _with_input(lambda x: Ticket(pool.submit(work, x)))


def streams_long_lists():
    rows = [[0.0] * 1000] * 1000

    def model(x):
        work(x)
        yield rows

    return _with_input(model)


def torch_future():
    def model(x):
        result = torch.futures.Future()
        threading.Thread(target=lambda: result.set_result(work(x))).start()
        return result

    return _with_input(model)


def pool_result():
    pool = ThreadPool(1)
    return _with_input(lambda x: pool.apply_async(work, [x]))


def thread():
    def model(x):
        (started := threading.Thread(target=work, args=[x])).start()
        return started

    return _with_input(model)


def _changing(change):
    """On an input that it has changed before, it does next to no work."""

    def model(x):
        is_fresh = bool(x.any()) and x.ndim == 2
        y = work(x, 1 if is_fresh else 0.05)
        change(x)
        return y

    return _with_input(model)


def writes_to_input():
    return _changing(torch.Tensor.zero_)


def writes_through_numpy():
    return _changing(lambda x: x.numpy().fill(0))


def reshapes_input():
    return _changing(lambda x: x.unsqueeze_(0))


class Cache:
    def __init__(self):
        self.keys = []


def growing_cache():
    def model(x, cache):
        cache.keys.append(x * 2)
        return work(x, len(cache.keys))

    return model, {"x": torch.ones(1, 4), "cache": Cache()}


@dataclasses.dataclass(slots=True)
class History:
    ids: tuple = ()


class ModuleCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = []


def cache_in_slots():
    def model(x, history):
        history.ids += (1,)
        return work(x, len(history.ids))

    return model, (torch.ones(1, 4), History())


def cache_as_module():
    return growing_cache()[0], {"x": torch.ones(1, 4), "cache": ModuleCache()}


def reads_a_file():
    return (lambda x, file: work(x, len(file.read()))), (torch.ones(1, 4), io.BytesIO(b"."))


class SlowInHalf(nn.Linear):
    def forward(self, x):
        return work(x, 1 if self.weight.dtype == torch.float16 else 0.1)


def half():
    return SlowInHalf(4, 4).half(), torch.ones(1, 4).half()


class SlowToFree:
    def __init__(self, y):
        self.y = y

    def __del__(self):
        work(self.y, 0.8)


def slow_to_free():
    return _with_input(lambda x: SlowToFree(work(x, 0.2)))


def changes_folder():
    os.chdir(tempfile.gettempdir())
    return _with_input(work)
