"""Notes deferred work as the script makes it, and times it as the script uses it.

The script keeps its own objects. Only the loop or builtin that consumes an iterator gets a wrapper,
and that is built from builtins, so that no frame of ours lies in a traceback.
"""

import inspect
import itertools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from threading import get_ident
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.deferred.work import (
    ASYNC_GENERATOR,
    COROUTINE,
    FUTURE,
    GENERATOR,
    ITERATOR,
    Work,
)
from latencygui.probes.audit.worker.handling import MISS
from latencygui.probes.audit.worker.queues import QueueMark, now_ms

MOST_PENDING = 64  # Each is looked at in every reading.
MOST_KNOWN = 4096
_NOUNS: dict[type, str | None] = {
    GeneratorType: GENERATOR,
    AsyncGeneratorType: ASYNC_GENERATOR,
    CoroutineType: COROUTINE,
    **dict.fromkeys((map, filter), ITERATOR),
}
_FUTURES = {"concurrent.futures._base", "asyncio.futures", "_asyncio"}  # Each has a `Future`.


class DeferredTracker:
    def __init__(
        self, mark: Callable[[bool], QueueMark], latest: Callable[[], dict[Stack, int]]
    ) -> None:
        self._mark, self._latest = mark, latest
        self._known: dict[int, Work] = {}  # by the id of the script's object
        self._pending: dict[Work, int] = {}  # what may not have run yet, with that id
        self._running: set[Work] = set()  # coroutines
        self._stepping: Work | None = None

    def see_made(self, value: Any, is_discarded: bool = False) -> Any:
        if not (items := _deferred_in(value)):
            return MISS
        for item in items:
            noun, key = _noun(item), id(item)
            if noun and key not in self._known and _is_unrun(item, noun):
                work = Work(noun, self._reference(item, noun), _owner(), now_ms(), is_discarded)
                self._known[key], self._pending[work] = work, key
        for work in list(self._pending)[:-MOST_PENDING]:
            self._drop(work)
        if len(self._known) > MOST_KNOWN:
            for key in list(self._known)[: MOST_KNOWN // 2]:
                self._forget(key)
        return value

    def unrun(self) -> tuple[Work, ...]:
        """Returns the work of this thread or task that has not run."""
        if not self._pending:
            return ()
        found, owner = [], _owner()
        for work in list(self._pending):
            if work.owner != owner and not work.is_over:
                continue
            item, unheld = work.get(), object()
            is_ours_alone = sys.getrefcount(item) <= sys.getrefcount(unheld) + 1
            is_gone = item is None or (work.noun == ITERATOR and is_ours_alone)
            is_unrun = not is_gone and _is_unrun(item, work.noun)
            if is_unrun or (is_gone and work.is_discarded and work.owner == owner):
                if is_unrun and work.noun == FUTURE and not work.was_unrun:
                    item.add_done_callback(_ending(work))
                work.was_unrun = True
                found.append(work)
            if not is_unrun:
                self._drop(work)
        return tuple(found)

    def see_awaited(self, value: Any) -> Any:
        if not (items := _deferred_in(value)):
            return MISS
        for item in items:
            if (work := self._known.get(id(item))) and work.noun in (COROUTINE, FUTURE):
                self._use(work)
        return value

    def see_run(self, value: Any) -> Any:
        """Notes the end of the coroutines that the script has just awaited."""
        if not self._running:
            return MISS
        for work in list(self._running):
            if getattr(work.get(), "cr_frame", None) is None:
                work.ended_ms = work.ended_ms or now_ms()
                self._running.discard(work)
        return value

    def see_iterated(self, value: Any, to_its_end: bool = True) -> Any:
        work = self._known.get(id(value))
        if not work or work.noun not in (GENERATOR, ITERATOR):
            return self.see_awaited(value)
        if work.noun == ITERATOR and to_its_end:
            self._pending.pop(work, None)
            self._known.pop(id(value), None)
            work.get = lambda: None
        return self._timed(work, value, to_its_end) if work.was_unrun else value

    def _timed(self, work: Work, iterator: Iterator[Any], to_its_end: bool) -> Iterator[Any]:
        starts: list[QueueMark] = []

        def begin() -> Iterator[Any]:
            self._use(work)
            outer = self._stepping and self._stepping.get()
            if not getattr(outer, "gi_running", False):  # Otherwise that one's step includes this.
                self._stepping, starts[:] = work, [self._mark(False)]
            return iterator

        def end() -> bool:
            if starts:
                work.add_step(starts.pop(), self._mark(True))
            return True

        def finish() -> None:
            work.is_over = end()

        items: Iterable[Any] = map(next, iter(begin, None))
        if to_its_end:  # `chain` would hide from `next` the value that a generator returns.
            items = itertools.chain(items, iter(finish, None))
        return itertools.compress(items, iter(end, None))

    def _use(self, work: Work) -> None:
        if work.was_unrun and work.used_ms is None:
            work.latest, work.used_ms = self._latest(), now_ms()
            if work.noun == COROUTINE:
                self._running.add(work)
            if work.noun == ITERATOR:
                self._pending.pop(work, None)

    def _reference(self, item: Any, noun: str) -> Callable[[], Any]:
        if noun == ITERATOR:  # It allows no weak reference.
            return lambda: item
        key = id(item)
        return weakref.ref(item, lambda _: self._forget(key))

    def _drop(self, work: Work) -> None:
        """Stops looking at work in each reading, and forgets it unless a timer waits for it."""
        key = self._pending.pop(work, 0)
        if (not work.was_unrun or work.noun == ITERATOR) and self._known.get(key) is work:
            self._forget(key)

    def _forget(self, key: int) -> None:
        if work := self._known.pop(key, None):
            if work in self._running and work.get() is None:
                work.ended_ms = now_ms()
                self._running.discard(work)
            work.is_over, work.get = True, lambda: None


def _ending(work: Work) -> Callable[[Any], None]:
    return lambda _: setattr(work, "ended_ms", now_ms())


def _noun(value: Any) -> str | None:
    kind = type(value)
    if kind not in _NOUNS:
        bases = ((base.__module__, base.__name__) for base in kind.__mro__)
        is_future = any(name == "Future" and module in _FUTURES for module, name in bases)
        if len(_NOUNS) > MOST_KNOWN:  # A script may make classes without end.
            return FUTURE if is_future else None
        _NOUNS[kind] = FUTURE if is_future else None
    return _NOUNS[kind]


def _deferred_in(value: Any) -> list[Any]:
    """Returns the value if it is deferred work, or the last items if it is a collection of such."""
    if type(value) not in (list, tuple, dict):
        return [value] if _noun(value) else []
    if not _noun(next(reversed(value), None)):
        return []
    return list(itertools.islice(reversed(value), MOST_PENDING))


def _is_unrun(item: Any, noun: str) -> bool:
    if noun == GENERATOR:
        return inspect.getgeneratorstate(item) == inspect.GEN_CREATED
    if noun == COROUTINE:
        return inspect.getcoroutinestate(item) == inspect.CORO_CREATED
    if noun == ASYNC_GENERATOR:
        return bool(item.ag_frame) and item.ag_frame.f_lineno == item.ag_code.co_firstlineno
    return noun == ITERATOR or not item.done()


def _owner() -> Hashable:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and getattr(asyncio, "_get_running_loop", lambda: None)()
    return id(asyncio.current_task(loop)) if asyncio and loop else get_ident()
