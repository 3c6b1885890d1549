"""From what the user wrote about a side to what the worker is told. Recordings are read here."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latencygui.probes.compare.result import Measured, Origin, Profile, thinned
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Environment, Recording
from latencygui.records.samples import stopwatch_ms
from latencygui.records.settings import OPTIONS, Settings
from latencygui.records.source import parse_source
from latencygui.records.speedups import split_names
from latencygui.stats.summary import counted_indices, summarize, true_clock
from latencygui.storage.recording_file import is_recording, load_recording

LOOP_KEYS = ("cudnn_benchmark", "threads", "grad", "feedback", "idle_ms", "vary_shapes")
_OPTIONS = {each.flag.removeprefix("--"): each for each in OPTIONS if each.key in LOOP_KEYS}
MODEL_KEYS = ("arch", "weights", "trust")  # part of the request, and not of the settings
KEYS = ("device", "dtype", "input", "speedups", *_OPTIONS, *MODEL_KEYS, "run")
UNKNOWN_MARGIN = 0.25  # for a run too short to have an interval
_STATES = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


def plan_side(
    number: int, request: ModelRequest, settings: Settings, changes: Sequence[str]
) -> dict[str, Any]:
    """`changes` are KEY=VALUE, and override `request` and `settings`."""
    try:
        pairs = [split_change(change) for change in changes]
        if (path := parse_source(request.source).file) and is_recording(path):
            return {"recorded": to_plain(_recorded(path, pairs))}
        return _live(request, settings, pairs)
    except Failure as failure:
        raise Failure(failure.id, f"Side {number}: {failure.text}") from failure


def split_change(change: str) -> tuple[str, str]:
    name, equals, value = change.partition("=")
    key = name.strip().replace("_", "-").replace(".", "-")
    if not equals or key not in KEYS:
        text = f"Cannot read {change!r}. Write KEY=VALUE, with one of {', '.join(KEYS)}."
        raise Failure("usage", text)
    return key, value.strip()


def _live(
    request: ModelRequest, settings: Settings, pairs: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    # The rounds always synchronize, and do nothing else between calls.
    values: dict[str, Any] = {"synchronize": True, "cuda_events": False}
    values |= {"empty_cache": False, "read_output": False}
    asked: dict[str, Any] = {"remember": False}
    for key, text in pairs:
        if key == "run":
            raise Failure("usage", f"run= is for recordings, and {request.source} is none.")
        if key in MODEL_KEYS:
            asked[key] = _state(key, text) if key == "trust" else text or None
        elif key == "input":
            values["inputs"] = (*values.get("inputs", ()), *filter(None, [text]))
        elif key == "speedups":
            values[key] = () if text == "none" else split_names(text)
        elif option := _OPTIONS.get(key):
            is_switch = option.kind == "switch"
            values[option.key] = _state(key, text) if is_switch else _number(key, text)
        else:
            values[key] = text or None
    return {
        "request": to_plain(dataclasses.replace(request, **asked)),
        "settings": to_plain(dataclasses.replace(settings, **values).check()),
    }


def _state(key: str, text: str) -> bool:
    if text.lower() not in _STATES:
        raise Failure("usage", f"{key} is on or off, not {text!r}.")
    return _STATES[text.lower()]


def _number(key: str, text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise Failure("usage", f"{key} needs a number, not {text!r}.") from None


def _recorded(path: Path, pairs: Sequence[tuple[str, str]]) -> Measured:
    """Its last run with a true cost, unless one is named."""
    if others := [key for key, _ in pairs if key != "run"]:
        raise Failure("usage", f"A recording's {others[0]} cannot be changed. Only run=N applies.")
    recording = load_recording(path)
    known = {run.number: (run, s) for run in recording.runs if (s := summarize(run)).latency}
    if not known:
        raise Failure(
            "usage",
            f"{path} has no run with a true cost. Record one with "
            "`latencygui run MODEL --save FILE.latency`.",
        )
    number = _number(*pairs[-1]) if pairs else max(known)
    if number not in known:
        choices = ", ".join(map(str, known))
        raise Failure("usage", f"{path} has no run {number} with a true cost. Choose {choices}.")
    run, summary = known[int(number)]
    latency, conditions, rows = summary.latency, run.conditions, run.samples.view()
    assert latency is not None
    samples: tuple[float, ...] = ()
    if latency.source == true_clock(conditions):  # or single calls were not truly timed
        rows = rows[counted_indices(rows, summary.warmup_iterations)]
        by_timer = latency.source == "timer"
        times = (
            stopwatch_ms(rows, conditions.settings.synchronize) if by_timer else rows["event_ms"]
        )
        samples = thinned(times[times > 0])
    margin = UNKNOWN_MARGIN
    if latency.low and latency.high:
        margin = math.log(latency.high / latency.low) / 2
    return Measured(
        conditions,
        recording.environment or Environment(),
        latency_ms=max(latency.median, 1e-6),
        margin=margin,
        calls=latency.samples,
        samples_ms=samples,
        recording=Origin(str(path), run.number, recording.created),
        first_call_ms=summary.first_call_true_ms if conditions.cold else None,
        busy_ms=summary.busy_ms,
        **_from_layers(recording, conditions),
    )


def _from_layers(recording: Recording, conditions: Conditions) -> dict[str, Any]:
    """If the recording also holds a profile of the same work."""
    for result in reversed(recording.results):
        profiled = result.conditions if result.kind == "layers" else None
        if profiled and dataclasses.replace(profiled, load=conditions.load).work == conditions.work:
            peak = result.data["memory"]["peak_bytes"]
            return {"profile": Profile.of(result.data), "peak_bytes": peak}
    return {}
