"""Writes figures, shapes and settings in the same way wherever they show."""

import math
import shlex
import subprocess
from collections.abc import Sequence

from latencygui.records.inputs import format_shape
from latencygui.records.model import InputInfo
from latencygui.records.recording import Conditions
from latencygui.records.settings import OPTIONS, PROMPTS, TOKEN_OPTIONS
from latencygui.records.speedups import SPEEDUPS

UNKNOWN = "–"


def significant(value: float, digits: int = 3) -> str:
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
    return f"{rounded:,.{decimals}f}"


def _unit(ms: float) -> tuple[float, str]:
    if 0 < ms < 0.09995:
        return 1e3, "µs"
    return (1e-3, "s") if ms >= 999.5 else (1.0, "ms")


def duration(ms: float | None) -> str:
    if ms is None or not math.isfinite(ms):
        return UNKNOWN
    ms = round(ms, 9)  # A difference that should be 0 often leaves a trace.
    scale, unit = _unit(ms)
    return f"{significant(ms * scale)} {unit}"


def duration_range(low_ms: float, high_ms: float) -> str:
    """Writes a range with as many digits as it takes to tell its two ends apart."""
    scale, unit = _unit(high_ms)
    for digits in (3, 4, 5):
        low, high = significant(low_ms * scale, digits), significant(high_ms * scale, digits)
        if low != high:
            break
    return f"{low} to {high} {unit}"


def byte_size(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    for size, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if abs(number) >= size * 0.9995:
            return f"{significant(number / size)} {unit}"
    return f"{number:.0f} bytes"


def times(ratio: float) -> str:
    return f"{significant(ratio, 2)} times"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def parameter_count(number: int) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M")):
        if number >= size:
            return f"{significant(number / size)} {unit} parameters"
    return count(number, "parameter")


def describe_inputs(inputs: Sequence[InputInfo]) -> str:
    return "; ".join(
        f"{f'{item.name}=' if item.name else ''}{format_shape(item.shape)}:{item.dtype}"
        for item in inputs
    )


def describe_subject(conditions: Conditions) -> str:
    """Says what was measured, and on which device."""
    if conditions.is_script:
        return f"{conditions.model.name}, on {conditions.device.label}"
    inputs = describe_inputs(conditions.workload.inputs) or "no input"
    return f"{conditions.model.name}, {inputs}, on {conditions.device.label}"


def describe_settings(conditions: Conditions) -> str:
    """Says in a few words what is switched on."""
    settings, parts = conditions.settings, []
    if conditions.device.queues_work and not settings.synchronize:
        parts.append("no synchronize")
    for option in OPTIONS:
        if option.kind == "switch" and conditions.is_on(option.key):
            parts.append(option.label.removeprefix("CUDA "))
    if settings.idle_ms:
        parts.append(f"idle {settings.idle_ms:g} ms")
    if settings.vary_shapes > 1:
        parts.append(f"{settings.vary_shapes} shapes")
    if settings.generate:
        parts.insert(0, count(settings.generate, "new token"))
    return ", ".join([*parts, *settings.speedups]) or "plain loop"


def describe_setting(key: str, value: float | str | tuple[str, ...]) -> str:
    if isinstance(value, tuple):
        return " + ".join(SPEEDUPS[name].title for name in value)
    if isinstance(value, str):  # A dtype or a device names itself.
        return value
    option = next(option for option in (*OPTIONS, *TOKEN_OPTIONS) if option.key == key)
    state = ("on" if value else "off") if option.kind == "switch" else f"{value:g}"
    return f"{option.label} {state}"


def describe_change(before: Conditions | None, after: Conditions) -> str:
    """Says what changed between two runs, as the label of the marker between them."""
    if before is None:
        return "loaded" if after.cold else "started"
    if after.model.name != before.model.name:
        return after.model.name
    parts = ["loaded again"] if after.load != before.load else []
    if after.device.id != before.device.id:
        return ", ".join([*parts, after.device.id])
    for option in OPTIONS:
        value = getattr(after.settings, option.key)
        if value != getattr(before.settings, option.key):
            parts.append(describe_setting(option.key, value))
    if (tokens := after.settings.generate) != before.settings.generate:
        parts.append(count(tokens, "new token") if tokens else "one forward pass")
    if after.settings.fresh_lengths != before.settings.fresh_lengths:
        parts.append(describe_setting("fresh_lengths", after.settings.fresh_lengths))
    if after.settings.speedups != before.settings.speedups:
        parts.append(" + ".join(after.settings.speedups) or "speed-ups off")
    if after.settings.dtype != before.settings.dtype:
        parts.append(str(after.settings.dtype))
    elif bool(tokens) == bool(before.settings.generate):  # Otherwise new inputs are no news.
        if any(getattr(after.settings, key) != getattr(before.settings, key) for key in PROMPTS):
            parts.append("another prompt")
        elif after.workload.inputs != before.workload.inputs:
            parts.append(describe_inputs(after.workload.inputs))
        elif after.workload.files_version != before.workload.files_version:
            parts.append("another input")
    return ", ".join(parts) or "started again"


def caveats(conditions: Conditions) -> list[str]:
    """Returns what a reader must know wherever this run's figures are shown."""
    notes = list(conditions.model.notes)
    workload, stored = conditions.workload, conditions.model.stored_dtype
    if stored not in (None, workload.dtype):
        notes.append(f"The weights are {stored}, and were converted to {workload.dtype}.")
    if conditions.model.can_generate and not workload.new_tokens:
        notes.append("A call is one forward pass, not a whole generation: --generate N times that.")
    if workload.returns_unfinished:
        notes.append(
            "The call returns before its work is done, as a generator, a coroutine or a future "
            "does. Finishing that work is part of the timed call."
        )
    if workload.changed_inputs:
        notes.append(
            f"The model changes its input ({', '.join(workload.changed_inputs)}). "
            "Each call gets the original, which is put back outside the stopwatch."
        )
    if conditions.device.emulated:
        notes.append("Emulated: cpu-queue runs the model on the CPU behind a queue. It is no GPU.")
    if conditions.in_process:
        notes.append("Measured in process: the loop shares Python's lock with whatever else runs.")
    return notes


def merged_caveats(measured: Sequence[Conditions]) -> list[str]:
    """Gives each note once, and marks one that does not hold for all."""
    notes = [caveats(each) for each in measured]
    return [
        note if all(note in each for each in notes) else f"In some runs: {note}"
        for note in dict.fromkeys(note for each in notes for note in each)
    ]


def pip_install(interpreter: str, words: str) -> str:
    """Writes a pip command for that very interpreter, since a bare `pip` may be another's."""
    is_windows = interpreter.lower().endswith(".exe")
    quoted = subprocess.list2cmdline([interpreter]) if is_windows else shlex.quote(interpreter)
    return f"{quoted} -m pip install {words}"
