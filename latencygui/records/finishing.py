"""Holds the code that finishes the work a call left for later. We run the text that we show."""

FINISH_CODE = """\
import asyncio, collections.abc, concurrent.futures, dataclasses, functools, itertools, threading
from multiprocessing.pool import AsyncResult

event_loop = functools.cache(asyncio.new_event_loop)

# In an object only these are results: a thread or an iterator there may be meant to run on.
RESULTS = (concurrent.futures.Future, torch.Future, collections.abc.Generator, list, tuple, dict)

def attributes(value):
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {} if isinstance(value, torch.nn.Module) else getattr(value, "__dict__", {})

async def collect(stream):
    return [item async for item in stream]

def finish(value, depth=4):
    # Runs or waits for whatever is unfinished. A finished value comes back as it is.
    if not depth or isinstance(value, (torch.Tensor, int, float, str, type)):
        return value
    if isinstance(value, (list, tuple)):
        parts = []
        for part in value:
            parts.append(finish(part, depth - 1))
            if len(value) > 16 and parts[0] is value[0]:  # a long list is like its first item
                return value
        return parts if any(a is not b for a, b in zip(parts, value)) else value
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
    named = value if isinstance(value, dict) else attributes(value)
    if len(named) > 64:  # such as a vocabulary
        return value
    parts = {
        name: finish(part, depth - 1) if named is value or isinstance(part, RESULTS) else part
        for name, part in named.items()
    }
    return parts if any(parts[name] is not part for name, part in named.items()) else value
"""
