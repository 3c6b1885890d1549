"""Turns what the user wrote about a side into its spec. A recording is read here."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from latencygui.probes.compare.result import (
    UNKNOWN_MARGIN,
    Profile,
    RecordedRun,
    SideResult,
    thinned,
)
from latencygui.probes.compare.scripts.reading import read_script
from latencygui.probes.compare.scripts.wording import why_no_model
from latencygui.probes.compare.spec import SideSpec
from latencygui.probes.layers.idle import with_idle_charged
from latencygui.probes.layers.result import LayersResult
from latencygui.records import place as places
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.plain import from_plain
from latencygui.records.recording import Environment, Recording
from latencygui.records.samples import stopwatch_ms
from latencygui.records.settings import OPTIONS, PROMPTS, Settings, with_one_prompt
from latencygui.records.source import names_line, parse_source
from latencygui.records.speedups import split_names
from latencygui.stats.probe_tokens import TokenTimes
from latencygui.stats.summary import counted_indices, summarize, true_clock
from latencygui.storage.recording_file import is_recording, load_recording

LOOP_KEYS = ("cudnn_benchmark", "threads", "grad", "feedback", "idle_ms", "vary_shapes")
_OPTIONS = {each.flag.removeprefix("--"): each for each in OPTIONS if each.key in LOOP_KEYS}
# These are part of the request, and not of the settings.
MODEL_KEYS = ("arch", "weights", "trust", "arg", "runtime")
REQUEST_KEYS = ("generate", "prompt", "prompt-file", "prompt-tokens")
PLACE_KEYS = ("via", "python")
_SETTING_KEYS = ("device", "dtype", "input", "speedups", *_OPTIONS, *REQUEST_KEYS)
KEYS = (*_SETTING_KEYS, *MODEL_KEYS, *PLACE_KEYS, "run")
_STATES = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


def plan_side(
    number: int, request: ModelRequest, settings: Settings, changes: Sequence[str]
) -> SideSpec:
    """Returns side `number`. Its `changes` are KEY=VALUE, and override `request` and `settings`."""
    side = SideSpec(request, settings, f"Side {number}")
    try:
        pairs = [split_change(change) for change in changes]
        if (path := parse_source(request.source).file) and is_recording(path):
            return replace(side, recorded=_read_recorded(path, pairs), names_run=bool(pairs))
        return _with_changes(side, pairs)
    except Failure as failure:
        raise Failure(failure.id, f"{side.label}: {failure.text}") from failure


def of_one_kind(sides: Sequence[SideSpec]) -> tuple[SideSpec, ...]:
    """Returns sides that are all scripts or all models. A recording may hold runs of both."""
    if all(side.recorded and side.recorded.script for side in sides):
        return tuple(sides)
    return tuple(map(_as_model, sides))


def _as_model(side: SideSpec) -> SideSpec:
    if not (side.recorded and side.recorded.script):
        return side
    path = Path(side.recorded.source)
    recording = load_recording(path)
    if side.names_run or all(run.conditions.is_script for run in recording.runs):
        raise Failure("usage", f"{side.label}: {why_no_model(side.recorded)}")
    return replace(side, recorded=_read_model(path, recording, ()))


def split_change(change: str) -> tuple[str, str]:
    name, equals, value = change.partition("=")
    key = name.strip().replace("_", "-").replace(".", "-")
    if not equals or key not in KEYS:
        text = f"Cannot read {change!r}. Write KEY=VALUE, with one of {', '.join(KEYS)}."
        raise Failure("usage", text)
    return key, value.strip()


def _with_changes(side: SideSpec, pairs: Sequence[tuple[str, str]]) -> SideSpec:
    # The rounds always synchronize, and do nothing else between calls.
    settings = replace(
        side.settings, synchronize=True, cuda_events=False, empty_cache=False, read_output=False
    )
    of_settings: dict[str, Any] = {}
    of_request: dict[str, Any] = {}
    place = _place_of(dict(pairs))
    for key, text in pairs:
        if key in PLACE_KEYS:
            continue
        if key == "run":
            raise Failure("usage", f"run= is for recordings, and {side.request.source} is none.")
        if key == "arg":
            if not names_line(side.request.source):
                raise Failure("usage", f"arg= is for a FILE.py:LINE, not {side.request.source}.")
            earlier = of_request.get("script_arguments", ())
            of_request["script_arguments"] = (*earlier, *filter(None, [text]))
        elif key in MODEL_KEYS:
            of_request[key] = _state(key, text) if key == "trust" else text or None
        elif key == "input":
            of_settings["inputs"] = (*of_settings.get("inputs", ()), *filter(None, [text]))
        elif key == "speedups":
            of_settings[key] = () if text == "none" else split_names(text)
        elif key in ("generate", "prompt-tokens"):
            of_settings[key.replace("-", "_")] = _number(key, text)
        elif key == "prompt-file":
            of_settings["prompt_file"] = places.anchored(text, place) if text else None
        elif option := _OPTIONS.get(key):
            is_switch = option.kind == "switch"
            of_settings[option.key] = _state(key, text) if is_switch else _number(key, text)
        else:
            of_settings[key] = text or None
    request = replace(side.request, remember=False, **of_request)
    if of_settings.get("generate") == 0:  # The prompt of all sides is then not for this one.
        of_settings = dict.fromkeys(PROMPTS) | of_settings
    settings = replace(settings, **with_one_prompt(of_settings))
    return SideSpec(request, settings.check(), side.label, place=place)


def _place_of(own: dict[str, str]) -> Place | None:
    """Returns where a side is to run, if that is not where the others do."""
    usual = places.current
    via = own.get("via", usual.via)
    if own.get("via") == "":
        raise Failure("usage", "via= is empty. Give a command, such as via=ssh board, or via=here.")
    via = "" if via == "here" else via
    python = own.get("python", usual.python if via == usual.via else "")
    place = Place(via, python, usual.sends)
    return None if place == usual else place


def _state(key: str, text: str) -> bool:
    if text.lower() not in _STATES:
        raise Failure("usage", f"{key} is on or off, not {text!r}.")
    return _STATES[text.lower()]


def _number(key: str, text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise Failure("usage", f"{key} needs a number, not {text!r}.") from None


def _read_recorded(path: Path, pairs: Sequence[tuple[str, str]]) -> SideResult:
    """Reads the run that `pairs` name, or else a script's passes if there are any."""
    if others := [key for key, _ in pairs if key != "run"]:
        raise Failure("usage", f"A recording's {others[0]} cannot be changed. Only run=N applies.")
    recording = load_recording(path)
    passes = {run.number: run for run in recording.runs if run.conditions.is_script}
    if not passes:
        return _read_model(path, recording, pairs)
    number = _number(*pairs[-1]) if pairs else None
    if number is None or number in passes:
        return read_script(path, recording, passes[int(number)] if number else None)
    if number not in (numbers := [run.number for run in recording.runs]):
        choices = ", ".join(map(str, numbers))
        raise Failure("usage", f"{path} has no run {number}. Choose {choices}.")
    return _read_model(path, recording, pairs)


def _read_model(path: Path, recording: Recording, pairs: Sequence[tuple[str, str]]) -> SideResult:
    """Reads the run that `pairs` name, or else the last one with a true cost."""
    runs = [run for run in recording.runs if not run.conditions.is_script]
    known = {run.number: (run, s) for run in runs if (s := summarize(run)).latency}
    if not known:
        raise Failure(
            "usage",
            f"{path} has no run with a true cost. Record one with "
            "`latencygui run MODEL --save FILE.latency`.",
        )
    networks = {run.conditions.model.name: number for number, (run, _) in known.items()}
    if not pairs and len(networks) > 1 and recording.model and recording.model.fits:
        choices = ", ".join(f"run={number} for {name}" for name, number in networks.items())
        raise Failure("usage", f"{path} has runs of several networks. Set {choices}.")
    number = _number(*pairs[-1]) if pairs else max(known)
    if number not in known:
        choices = ", ".join(map(str, known))
        raise Failure("usage", f"{path} has no run {number} with a true cost. Choose {choices}.")
    run, summary = known[int(number)]
    latency, conditions, rows = summary.latency, run.conditions, run.samples.view()
    assert latency is not None
    samples: tuple[float, ...] = ()
    if latency.source == true_clock(conditions):  # Otherwise single calls were not truly timed.
        rows = rows[counted_indices(rows, summary.warmup_iterations)]
        times = rows["event_ms"]
        if latency.source == "timer":
            times = stopwatch_ms(rows, conditions.settings.synchronize)
        samples = thinned(times[times > 0])
    margin = UNKNOWN_MARGIN
    if latency.low and latency.high:
        margin = math.log(latency.high / latency.low) / 2
    side = SideResult(
        conditions,
        recording.environment or Environment(),
        latency_ms=max(latency.median, 1e-6),
        margin=margin,
        calls=latency.samples,
        samples_ms=samples,
        recording=RecordedRun(str(path), run.number, recording.created),
        first_call_ms=summary.first_call_true_ms if conditions.cold else None,
        busy_ms=summary.busy_ms,
        generation=TokenTimes.of(summary.tokens) if summary.tokens else None,
    )
    return _with_profile(side, recording)


def _with_profile(side: SideResult, recording: Recording) -> SideResult:
    """Adds layers and memory, if the recording also holds a profile of the same work."""
    for result in reversed(recording.results):
        profiled = result.conditions if result.kind == "layers" else None
        if profiled and profiled.is_set_up_like(side.conditions):
            layers = with_idle_charged(from_plain(LayersResult, result.data))
            profile = Profile.of(layers, layers.generation)
            peak_bytes = layers.memory.peak_bytes if layers.memory else None
            return replace(side, profile=profile, peak_bytes=peak_bytes)
    return side
