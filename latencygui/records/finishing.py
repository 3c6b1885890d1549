"""Holds the code that finishes the work a call left for later. We run the text that we show."""

FINISH_CODE = """\
import asyncio, collections.abc, concurrent.futures, dataclasses, functools, itertools, threading
from multiprocessing.pool import AsyncResult

event_loop = functools.cache(asyncio.new_event_loop)

async def collect(stream):
    return [item async for item in stream]

def finish(value):
    # Runs or waits for whatever is unfinished. A finished value comes back as it is.
    if isinstance(value, (torch.Tensor, int, float, str, type)):
        return value
    if isinstance(value, concurrent.futures.Future):
        return finish(value.result())
    if isinstance(value, torch.Future):
        return finish(value.wait())
    if isinstance(value, AsyncResult):
        return finish(value.get())
    if isinstance(value, threading.Thread):
        return value.join()
    if isinstance(value, collections.abc.AsyncIterator):
        value = collect(value)
    if isinstance(value, collections.abc.Awaitable):
        loop = value.get_loop() if asyncio.isfuture(value) else event_loop()
        return finish(loop.run_until_complete(value))
    if isinstance(value, collections.abc.Iterator):
        last = collections.deque(map(finish, itertools.islice(value, 1_000_000)), maxlen=100)
        for _ in value:
            raise RuntimeError("its iterator goes on past a million items; make it end")
        return list(last)
    if isinstance(value, (list, tuple)):
        parts = [finish(part) for part in value]
        return parts if any(a is not b for a, b in zip(parts, value)) else value
    if isinstance(value, dict) or dataclasses.is_dataclass(value):
        named = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = list(named.values())
        done = finish(parts)
        return value if done is parts else dict(zip(named, done))
    return value
"""
