"""Real models that each earn one finding, and their near misses. Loaded as FILE.py:NAME."""

import ctypes
import gc
import itertools
import time

import torch
from torch import nn


def paced(*first_ms, then_ms=4):
    """Sleeps for each of `first_ms`, and then for `then_ms` ever after."""
    durations = itertools.chain(first_ms, itertools.repeat(then_ms))
    return (lambda: time.sleep(next(durations) / 1e3)), ()


def slow_after_a_gap(gap_ms):
    ended = [time.perf_counter()]

    def model():
        time.sleep(0.02 if time.perf_counter() - ended[0] > gap_ms / 1e3 else 0.005)
        ended[0] = time.perf_counter()

    return model, ()


def by_size():
    return (lambda x: time.sleep(x.shape[-1] / 2e3)), torch.ones(1, 1, 60, 60)


def ever_slower():
    calls = itertools.count(20)
    return (lambda: time.sleep(next(calls) / 2e3)), ()


def interrupted(collect):
    calls = itertools.count()

    def model():
        time.sleep(0.004)
        if next(calls) == 30:
            if collect:
                gc.collect()
            else:
                gc.collect(0)  # a collection in a slow call, but not its cause
                time.sleep(0.2)

    return model, ()


def compiled(dynamic):
    return torch.compile(lambda x: x.sin() + 1, backend="eager", dynamic=dynamic), torch.ones(
        2, 3, 9, 11
    )


def scaling(factor):
    return (lambda x: x * factor), torch.ones(64)


def with_weights(value):
    layer = nn.Linear(32, 32)
    nn.init.constant_(layer.weight, value)
    return layer


def hoarding(most):
    kept = []

    def model(x):
        kept.append(x + 1)
        del kept[:-most]

    return model, torch.ones(250_000)


def paging():
    """Its 40 MB are past the most that glibc ever keeps of its own accord."""
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE: huge pages fault seldom
    return (lambda x: (x.expand(1000, *x.shape) + 1)[0].clone()), torch.ones(1, 10_000)


def paging_unless_inferring():
    model, x = paging()
    return (lambda x: x + 1 if torch.is_inference_mode_enabled() else model(x)), x


def masking(sync):
    def model(x):
        if sync:
            return x[x > 0].sum()  # the mask
        return torch.where(x > 0, x, 0).sum()

    return model, torch.randn(1000)


def on_a_side_stream(joins):
    side = torch.cuda.Stream()

    def model():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(5_000_000)
        if joins:
            torch.cuda.current_stream().wait_stream(side)

    return model, ()
