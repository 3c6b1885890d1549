"""Times each of the networks that a file's weights may belong to, one after the other."""

import dataclasses
from typing import Any

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.model import ModelRequest
from latencygui.stats.summary import is_precise

LONGEST_LIVE_S = 10.0  # A command gives a run as long.


def measure_each_fit(engine: Engine, request: ModelRequest) -> None:
    """Opens a model in an engine whose runs end by themselves. It goes idle after the last fit."""
    engine.on_change = EachFit(engine, request).advance


class EachFit:
    """Opens a model, and then its next fit whenever `advance` finds the current one timed.

    In the window a run has no end, so the likeliest fit is opened again after the last one.
    """

    def __init__(
        self, engine: Engine, request: ModelRequest, is_live: bool = False, **changes: Any
    ) -> None:
        self._engine, self._is_live = engine, is_live
        self._request = dataclasses.replace(request, fit=0)
        self._opened = 1
        self.is_done = False
        engine.open(self._request, **changes)

    def advance(self) -> None:
        status = self._engine.status
        self.is_done |= status.failed_request is self._request
        if status.request is not self._request or status.phase == "loading" or not status.chosen:
            return
        fits, runs = status.chosen.model.fits, status.recording.runs
        # In the window the user has turned to a probe. A command's own may have been interrupted.
        is_broken_off = status.phase == "probing" if self._is_live else status.was_probe_stopped
        self.is_done |= not fits or is_broken_off
        if self.is_done or not status.reports:
            return
        for run in runs:
            if run.conditions.model.fits and not run.name:
                self._engine.annotate(run.number, run.conditions.model.name, run.note)
        if not self._is_live:  # A command's heading goes with its first run.
            status.recording.model = runs[0].conditions.model
        self.is_done = self._opened == len(fits) + self._is_live
        if not self.is_done and self._is_timed(status):
            self._request = dataclasses.replace(self._request, fit=self._opened % len(fits))
            self._opened += 1
            self._engine.open(self._request)

    def _is_timed(self, status: Status) -> bool:
        summary = status.reports[-1].summary
        if status.phase == "idle":
            return summary.outcome == "finished" and not status.failure
        is_enough = is_precise(summary) or summary.elapsed_s >= LONGEST_LIVE_S
        return self._is_live and status.phase == "measuring" and bool(summary.latency and is_enough)
