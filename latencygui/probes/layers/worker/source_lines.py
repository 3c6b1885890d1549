"""Finds the line of source behind each operator, in a call that is traced and never timed."""

import bisect
import linecache
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from latencygui.probes.layers.worker.attribution import LINE, Attribution
from latencygui.probes.layers.worker.own_work import NO_LINE, Line, Lines, operators_of_parents
from latencygui.records.folders import PACKAGE
from latencygui.worker.runtimes.torch.module_hooks import mark

MOST_MARKS = 100_000
LONGEST_SOURCE = 120
_NOT_THE_MODELS = tuple(f"{folder}{os.sep}" for folder in (Path(torch.__file__).parent, PACKAGE))


class LineMarker:
    """Leaves a mark in the profiler's trace whenever the model's own code reaches a line."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, int], int] = {}
        self._marks = 0

    def marking(self, model: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            before = sys.gettrace()
            sys.settrace(self._enter)
            try:
                return model(*args, **kwargs)
            finally:
                sys.settrace(before)

        return call

    def lines(self, attribution: Attribution, paths: Sequence[str]) -> Lines:
        if self._marks >= MOST_MARKS:
            return {}
        known = list(map(_describe, self._numbers))
        marks = sorted(
            (attribution.start_and_end(event)[0], known[int(event.name.removeprefix(LINE))])
            for event in attribution.events
            if event.name.startswith(LINE)
        )
        moments, lines = [moment for moment, _ in marks], [NO_LINE, *(line for _, line in marks)]
        return {
            paths[owner]: [(each.name, lines[bisect.bisect(moments, each.start)]) for each in spans]
            for owner, spans in operators_of_parents(attribution).items()
        }

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        return self._step if _is_the_models(frame) and self._marks < MOST_MARKS else None

    def _step(self, frame: FrameType, event: str, argument: Any) -> Any:
        now: FrameType | None = frame
        if event == "return":  # The rest of the caller's line runs now.
            now = frame.f_back
            while now and not _is_the_models(now):
                now = now.f_back
        if now and self._marks < MOST_MARKS:
            self._marks += 1
            place = now.f_code.co_filename, now.f_lineno or 0
            with mark(f"{LINE}{self._numbers.setdefault(place, len(self._numbers))}"):
                pass
        return self._step


def _is_the_models(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name == "forward" or not code.co_filename.startswith(_NOT_THE_MODELS)


def _describe(place: tuple[str, int]) -> Line:
    file, line = place
    return f"{Path(file).name}:{line}", linecache.getline(file, line).strip()[:LONGEST_SOURCE]
