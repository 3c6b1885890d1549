"""Looks closely at three passes, through Python's profile function, to learn what each line does.

Such a function adds no frame to the script's, and changes nothing in torch. It slows Python, so
those passes are flagged, and it rests from a model's call to the next mark.
"""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from threading import get_ident
from time import perf_counter_ns
from types import FrameType
from typing import Any, Literal

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.inside.marker import Marker
from latencygui.probes.watch.worker.inside.model_facts import describe_call, graph_nodes_made
from latencygui.probes.watch.worker.inside.site_table import SiteTable, frames
from latencygui.probes.watch.worker.notes import GpuWork, Inspected, ModelCall, ModelMade, Upload

LOOK_AT = frozenset((3, 6, 11))  # turns or calls, counted from 1
MOST_EVENTS = 30_000  # in one statement
MOST_MARKS = 500  # in one look
MOST_LOOKS = 300
ENOUGH_LOOKS = 2  # at one place, for every finding
SMALLEST_UPLOAD_BYTES = 250_000
_CALLS = ("_call_impl", "forward", "__call__")
_MAKING: dict[str, Literal["built", "loaded", "moved"]] = {
    "register_parameter": "built",
    "load_state_dict": "loaded",
    "__setstate__": "loaded",
    "_reconstruct": "loaded",
    "_apply": "moved",
}


def _is_compilers(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith("eval_frame.py")


def _is_inside_model() -> bool:
    return any(each.f_code.co_name == "_call_impl" or _is_compilers(each) for each in frames())


class Looks:
    def __init__(self, marker: Marker, table: SiteTable, controls: memoryview) -> None:
        self._marker, self._table, self._controls = marker, table, controls
        self._counts: Counter[int] = Counter()

    def begin(self, site: int) -> None:
        marker = self._marker
        is_busy = get_ident() in marker.lookers or sys.getprofile() is not None
        if marker.gpu.torch is None or is_busy or self._counts.total() >= MOST_LOOKS:
            return
        # Whatever repeats around this place has looks of its own, which cover it.
        if not (self._table.repeats_around(site, fewest_entries=2) or _is_inside_model()):
            self._counts[site] += 1
            marker.lookers[get_ident()] = _Look(marker, self._table, site, self._needs_no_look)
            marker.slow_down()

    def rest(self) -> None:
        """Leaves Python at its own speed until the next mark."""
        if isinstance(look := self._marker.lookers.get(get_ident()), _Look):
            look.rest()

    def abandon(self) -> None:
        self.rest()
        self._marker.lookers.clear()

    def _needs_no_look(self, loop: int) -> bool:
        """Spares the pass once it has had its own, or a look at an epoch would slow each step."""
        return loop == self._controls[layout.PASS_SITE] and self._counts[loop] >= ENOUGH_LOOKS


class _Look:
    """Follows one turn of a loop, or one call of a function."""

    def __init__(
        self, marker: Marker, table: SiteTable, site: int, needs_no_look: Callable[[int], bool]
    ) -> None:
        self._needs_no_look = needs_no_look
        self._marker, self._table, self._site = marker, table, site
        self._torch = marker.gpu.torch
        self._marks = self._events = self._allocations = self._graph_nodes = 0
        self._call: ModelCall | None = None
        self._made: set[str] = set()
        self._upload: tuple[Upload, int, int] | None = None  # with the allocations, and the time

    def __call__(self, code: int) -> None:
        """Ends the statement before this mark, and looks at the next if it is part of the pass."""
        self.rest()
        marker, allocations = self._marker, self._count_allocations()
        if self._marks:
            marker.sight(Inspected())
            if self._call:
                records = graph_nodes_made(self._torch) > self._graph_nodes
                ends_line = code % (1 << layout.OPERATION_BITS) != layout.ENTER
                marker.sight(replace(self._call, records_gradients=records, ends_line=ends_line))
            if allocations > self._allocations:
                marker.sight(GpuWork())
        if self._marks and self._is_last(code):
            del marker.lookers[get_ident()]
            return
        self._marks, self._events, self._allocations = self._marks + 1, 0, allocations
        self._call, self._made = None, set()
        if sys.getprofile() is None and not (_is_inside_model() or marker.gpu.captures):
            sys.setprofile(self._on_event)

    def rest(self) -> None:
        if sys.getprofile() == self._on_event:
            sys.setprofile(None)

    def _is_last(self, code: int) -> bool:
        site, operation = divmod(code, 1 << layout.OPERATION_BITS)
        own = self._table.sites[self._site]
        if self._marks > MOST_MARKS or (operation, site) == (layout.TURN, self._site):
            return True
        if operation == layout.TURN and self._needs_no_look(site):
            return True
        if operation in (layout.LEAVE, layout.SUSPEND):
            return self._table.sites[site].function == own.function
        is_statement = operation in (layout.AT, layout.BACK)
        return own.kind == "loop" and is_statement and self._table.is_outside(site, self._site)

    def _on_event(self, frame: FrameType, event: str, called: Any) -> None:
        self._events += 1
        with contextlib.suppress(Exception):  # It would be raised in the script.
            if event == "call":
                self._on_call(frame)
            elif event in ("c_call", "c_return") and called.__name__ in ("to", "cuda"):
                self._on_copy(called.__self__, has_returned=event == "c_return")
        if self._events > MOST_EVENTS or self._call or _is_compilers(frame):
            self.rest()

    def _on_call(self, frame: FrameType) -> None:
        name = frame.f_code.co_name
        if name not in _CALLS and (name not in _MAKING or _MAKING[name] in self._made):
            return
        values = frame.f_locals
        if not issubclass(type(module := values.get("self")), self._torch.nn.Module):
            return
        if name in _CALLS:
            self._graph_nodes = graph_nodes_made(self._torch)
            self._call = describe_call(self._torch, module, values)
        elif name != "register_parameter" or values["param"] is not None:
            self._made.add(_MAKING[name])
            self._marker.sight(ModelMade(_MAKING[name]))

    def _on_copy(self, tensor: Any, has_returned: bool) -> None:
        gpu, now_ns = self._marker.gpu, perf_counter_ns()
        if (
            not gpu.devices
            or gpu.captures
            or not tensor.is_cpu
            or tensor.nbytes < SMALLEST_UPLOAD_BYTES
        ):
            return
        if not has_returned:
            is_idle = self._torch.cuda.current_stream(gpu.devices[0]).query()
            dtype = str(tensor.dtype).removeprefix("torch.")
            upload = Upload(tensor.nbytes, dtype, tensor.is_pinned(), 0.0, is_idle)
            self._upload = (upload, self._count_allocations(), perf_counter_ns())
        elif self._upload and self._count_allocations() > self._upload[1] and not self._made:
            upload, _, began_ns = self._upload
            self._marker.sight(replace(upload, ms=(now_ns - began_ns) / 1e6))

    def _count_allocations(self) -> int:
        stats = map(self._torch.cuda.memory_stats, self._marker.gpu.devices)
        return sum(each.get("allocation.all.allocated", 0) for each in stats)
