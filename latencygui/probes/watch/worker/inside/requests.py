"""Times the tokens of each `generate()` that the script calls, and tells from which line."""

import contextlib
import itertools
import sys
from collections import Counter
from threading import get_ident
from typing import Any

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.inside.marker import Marker
from latencygui.probes.watch.worker.inside.rare_events import OnLookup
from latencygui.probes.watch.worker.inside.site_table import frames
from latencygui.probes.watch.worker.notes import CopyRate, Generated
from latencygui.worker.tokens.clock import GENERATION_MODULE, TokenClock
from latencygui.worker.tokens.copy_rate import copy_rate

MOST_REQUESTS = 2000  # of one line
_FIRST_STEP = "_prepare_generation_config"


class Requests:
    def __init__(self, marker: Marker) -> None:
        self.files: set[str] = set()  # that have marks
        self._marker, self._gpu = marker, marker.gpu
        self._clock = TokenClock(self._new_event, lambda event: event.record(self._stream))
        self._numbers, self._counts = itertools.count(), Counter[tuple[str, int]]()
        self._places: dict[int, tuple[str, int, str]] = {}  # with the device
        self._began = (0, 0)  # the thread of the latest request, and the mark before it
        self._stream: Any = None
        self._devices: set[str] = set()
        marker.chores.append(self._keep_up)

    def finish(self) -> None:
        """Measures the copy rate too, now that doing so cannot change the script."""
        self._clock.end()
        for device in self._devices:
            self._gpu.synchronize()
            self._tell()
            if device != "meta" and (
                rate := copy_rate(self._gpu.torch, device, self._gpu.synchronize)
            ):
                self._marker.tell(CopyRate(device, rate))

    def _keep_up(self) -> None:
        if not self._clock.is_installed:
            self._clock.install()
            mixin = self._clock.is_installed and sys.modules[GENERATION_MODULE].GenerationMixin
            if mixin and hasattr(mixin, _FIRST_STEP):
                setattr(mixin, _FIRST_STEP, OnLookup(vars(mixin)[_FIRST_STEP], self._try_to_begin))
        elif self._places and not self._gpu.captures:
            if self._began[0] == get_ident() and not _depth_in_generate():
                self._clock.end()
            self._tell()

    def _try_to_begin(self, model: Any) -> None:
        with contextlib.suppress(Exception):  # It would be raised in the script.
            self._begin(model)

    def _begin(self, model: Any) -> None:
        marker = self._marker
        began = (get_ident(), marker.latest_ns)
        # A speech model's generate() calls the general one, and a model may call its assistant's.
        is_same = began == self._began and self._clock.is_open and not self._clock.has_tokens
        if is_same or _depth_in_generate() > 1 or not marker.is_on:
            return
        self._clock.end()
        own = next((each for each in frames() if each.f_code.co_filename in self.files), None)
        if own is None or marker.mode & layout.HAS_UNSEEN_WORK or self._gpu.captures:
            return
        place = (own.f_code.co_filename, own.f_lineno)
        if self._counts[place] < MOST_REQUESTS:
            self._began, device = began, str(model.device)
            self._devices.add(device)
            self._clock.has_events = is_cuda = device.startswith("cuda")
            self._stream = self._gpu.torch.cuda.current_stream(device) if is_cuda else None
            self._places[number := next(self._numbers)] = (*place, device)
            self._clock.begin(number, earlier=self._counts[place])
            self._counts[place] += 1

    def _tell(self) -> None:
        for request in self._clock.take():
            file, line, device = self._places.pop(request.number)
            if not request.is_irregular:
                facts = (request.size, request.lag_ms, request.decoding, request.padding)
                self._marker.tell(Generated(file, line, device, tuple(request.cost_ms), *facts))

    def _new_event(self) -> Any:
        return self._gpu.torch.cuda.Event(enable_timing=True)


def _depth_in_generate() -> int:
    return sum(
        each.f_code.co_name == "generate" and each.f_globals.get("__name__") == GENERATION_MODULE
        for each in frames()
    )
