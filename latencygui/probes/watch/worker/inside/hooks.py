"""Serves the rewritten code, and switches off the marks of whatever is too quick for them."""

import itertools
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from time import perf_counter_ns
from types import SimpleNamespace
from typing import Any, TypeVar

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.channel import AT, BACK, ENTER, LEAVE, SUSPEND, TURN, Channel
from latencygui.probes.watch.worker.channel import OPERATION_BITS as BITS
from latencygui.probes.watch.worker.inside.closer_look import LOOK_AT, Looks
from latencygui.probes.watch.worker.inside.marker import WINDOW, Marker
from latencygui.probes.watch.worker.inside.rewriter import HOOKS, switch_name
from latencygui.probes.watch.worker.inside.site_table import SiteTable
from latencygui.probes.watch.worker.notes import NewThread

T = TypeVar("T")

MOST_MARK_SHARE = 0.25  # of the time of WINDOW marks
FEWEST_ENTRIES = 4
# The main loop may begin with quick turns, as when it skips frames, so it gets more windows.
WINDOWS_FOR_OUTERMOST = 32
MOST_NEW_THREADS = 200


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_known = False
        # These loops are changing to their plain copy.
        self.cut: dict[int, bool] = {}
        self.items_left: dict[int, Iterator[Any]] = {}


class Hooks:
    """Has one attribute for each function and loop, which says whether to ask for its marks."""

    def __init__(self, channel: Channel, marker: Marker, table: SiteTable) -> None:
        self.iter = iter
        self._marker, self._mark, self._table = marker, marker.mark, table
        self._controls, self._is_off = channel.controls, channel.is_off
        self._looks = Looks(marker, table, channel.controls)
        self._thread = _ThreadState()
        self._thread.is_known = True
        self._new_threads = 0
        self._traced: set[int] = set()
        self._recent: list[int] = []
        self._window = (0, 0)  # its first mark, and when that was
        self._dense_windows = 0
        marker.chores.append(self._switch_off_what_is_too_quick)

    def add_switches(self, sites: Iterable[int]) -> None:
        for site in sites:
            setattr(self, switch_name(site), True)

    def leave_forked_child(self) -> None:
        self._is_off = memoryview(b"\1" * layout.MOST_SITES)
        self._marker.switch_off()
        self._looks.abandon()

    def __reduce__(self) -> tuple[Any, ...]:
        """Turns every switch off in a function that is pickled with its globals."""
        return SimpleNamespace, (), {name: False for name in vars(self) if name.startswith("on_")}

    def at(self, site: int) -> None:
        self._mark(site << BITS | AT)

    def back(self, site: int) -> None:
        self._mark(site << BITS | BACK)

    def enter(self, site: int) -> bool:
        """Tells whether a function is to run its marked copy."""
        if sys._getframe(1).f_globals.get(HOOKS, None) is not self and self._is_traced(site):
            return False
        if self._is_off[site]:
            self._drop_switch(site)
            return False
        if self._marker.gpu.captures:
            return False
        self._marker.follow_tasks()
        self._count_entry(site)
        self._mark(site << BITS | ENTER)
        if not self._thread.is_known:
            self._thread.is_known, self._new_threads = True, self._new_threads + 1
            if self._new_threads <= MOST_NEW_THREADS:
                self._marker.sight(NewThread())
        return True

    # This is torch.compiler.assume_constant_result: the compiler calls it once, and so sees only
    # the plain copy.
    enter._dynamo_marked_constant = True  # type: ignore[attr-defined]

    def leave(self, site: int) -> None:
        self._end_pass(site)
        self._mark(site << BITS | LEAVE)

    def suspend(self, site: int, value: T) -> T:
        self._mark(site << BITS | SUSPEND)
        return value

    def resume(self, site: int, value: T) -> T:
        self._mark(site << BITS | BACK)
        return value

    def turn(self, site: int) -> bool:
        """Tells whether a loop's next turn is to run in its marked copy."""
        if self._is_off[site]:
            self._thread.cut[site] = True
            self._drop_switch(site)
            self._mark(site << BITS | BACK)
            self._looks.rest()
            return False
        self._end_pass(site)
        self._count_entry(site)
        self._mark(site << BITS | TURN)
        return True

    def turns(self, site: int, is_marked: bool, items: Iterator[T]) -> Iterator[T]:
        def gate(is_marked: bool) -> Iterator[Iterator[T]]:
            while is_marked:
                yield items
                is_marked = self.turn(site)
            self._thread.items_left[site] = items

        return map(next, gate(is_marked))

    def rest(self, site: int) -> Iterable[Any]:
        """Returns the items that are left for the plain copy of a `for` loop."""
        items: Any = self._thread.items_left.pop(site, ())
        if type(items).__module__ in ("builtins", "itertools"):
            return items
        return map(next, itertools.repeat(items))  # Its own __iter__ may start it again.

    def was_cut(self, site: int) -> bool:
        return self._thread.cut.pop(site, False)

    def _is_traced(self, site: int) -> bool:
        """Tells whether the compiler is asking. A module's top level may lack our global too."""
        if self._table.sites[site].kind == "module":
            return False
        if "_dynamo" not in sys._getframe(2).f_code.co_filename:
            return False
        self._traced.add(site)
        return True

    def _drop_switch(self, site: int) -> None:
        if site not in self._traced:  # torch.compile would compile again.
            setattr(self, switch_name(site), False)

    def _count_entry(self, site: int) -> None:
        self._recent.append(site)
        entries = self._table.entries[site] = self._table.entries[site] + 1
        if entries in LOOK_AT:
            self._looks.begin(site)

    def _end_pass(self, site: int) -> None:
        if self._marker.mode & layout.EMPTIES_CACHE and site == self._controls[layout.PASS_SITE]:
            self._mark(site << BITS | layout.EMPTY_CACHE)
            self._marker.gpu.empty_cache()

    def _switch_off_what_is_too_quick(self) -> None:
        """Acts at once on the worst. The worker, which knows the pass, sees to the rest."""
        marker, (first, began_ns) = self._marker, self._window
        if (marks := marker.written - first) < WINDOW // 2:
            return
        recent, self._recent = self._recent, []
        self._window = (marker.written, perf_counter_ns())
        is_dense = marks * marker.mark_ns > MOST_MARK_SHARE * (self._window[1] - began_ns)
        # A host that runs ahead of the GPU only seems quick.
        if not is_dense or marker.gpu.backlog > WINDOW // 8:
            self._dense_windows = 0
            return
        self._dense_windows += 1
        entries, table, pinned = Counter(recent), self._table, self._controls[layout.PINNED_SITE]
        for site in table.with_enclosing(pinned) if pinned >= 0 else ():
            del entries[site]
        for site, count in entries.most_common(1):
            is_inner = table.sites[site].kind != "loop" or table.repeats_around(site, 1)
            has_had_time = is_inner or self._dense_windows >= WINDOWS_FOR_OUTERMOST
            if count >= FEWEST_ENTRIES and has_had_time:
                self._is_off[site] = 1
