"""The sides of a comparison, their names, and each one's ratio to the first."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from latencygui.records.page_faults import Paging
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Environment
from latencygui.records.source import parse_source
from latencygui.stats.ratio import Ratio, margin_of, paired_ratio, with_margins
from latencygui.text.wording import describe_inputs

FEWEST_ROUNDS = 10
MOST_SAMPLES = 500  # of a side, for its distribution
COPY_SPREAD = 0.005  # two copies of one model differ for good, by where they lie in memory
# How far a median may move from one run to another, as 95% margins of its logarithm.
DEVICE_BOUND_SPREAD, LAUNCH_BOUND_SPREAD, CPU_SPREAD = 0.02, 0.15, 0.10
LAUNCH_BOUND_IDLE = 0.3  # from this share of a call, the host alone sets the pace


@dataclass(frozen=True)
class Origin:
    """The saved run that a side was read from."""

    path: str
    run: int
    created: str


@dataclass(frozen=True)
class LayerTime:
    path: str
    type: str
    self_ms: float


@dataclass(frozen=True)
class Profile:
    by: str  # module or operator
    clock: str  # host or device
    layers: tuple[LayerTime, ...]  # they sum to the profiled call

    @classmethod
    def of(cls, data: dict[str, Any]) -> Profile:
        """From a result of `layers`."""
        rows = [LayerTime(row["path"], row["type"], row["self_ms"]) for row in data["layers"]]
        rest = {"(unattributed)": data["unattributed_ms"], "(device idle)": data["idle_ms"]}
        rows += [LayerTime(name, name, ms) for name, ms in rest.items() if ms]
        return cls(data["by"], data["clock"], tuple(rows))


@dataclass(frozen=True)
class Measured:
    """One side's figures."""

    conditions: Conditions
    environment: Environment
    latency_ms: float
    margin: float  # half the 95% interval of the latency's logarithm, within this run
    calls: int
    samples_ms: tuple[float, ...]
    rounds_ms: tuple[float, ...] = ()  # the median of each turn
    recording: Origin | None = None
    name: str = ""
    first_call_ms: float | None = None
    busy_ms: float | None = None
    peak_bytes: int | None = None
    profile: Profile | None = None
    paging: Paging | None = None

    @property
    def spread(self) -> float:
        """What to allow for this side when it does not share a process with the other."""
        if self.conditions.device.kind.startswith("cpu"):
            return CPU_SPREAD
        idle = max(0.0, 1 - (self.busy_ms or 0) / self.latency_ms)
        share = min(1.0, idle / LAUNCH_BOUND_IDLE)
        return DEVICE_BOUND_SPREAD + share * (LAUNCH_BOUND_SPREAD - DEVICE_BOUND_SPREAD)


def thinned(times_ms: Any) -> tuple[float, ...]:
    """Sorted, and at evenly spaced ranks if there are many, which keeps the distribution."""
    ordered = np.sort(np.asarray(times_ms, np.float64))
    ranks = np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_SAMPLES)).round().astype(int)
    return tuple(max(1e-6, round(value, 6)) for value in ordered[ranks].tolist())


def separate_ratio(side: Measured, first: Measured) -> Ratio:
    value = side.latency_ms / first.latency_ms
    return with_margins(value, side.margin, first.margin, side.spread, first.spread)


def straddles(comparison: dict[str, Any], percent: float) -> bool:
    """Whether its interval leaves open on which side of a budget it lies."""
    return bool(comparison["low"] <= 1 + percent / 100 < comparison["high"])


def conclusion(
    sides: Sequence[Measured], took_turns: bool, notes: Sequence[str], is_apart: bool = False
) -> dict[str, Any]:
    """The result of the probe. With `is_apart`, each side had processes of its own."""
    first, names, comparisons = sides[0], names_of(sides), []
    rounds = min((len(side.rounds_ms) for side in sides if not side.recording), default=0)
    for side, name in zip(sides[1:], names[1:], strict=True):
        interleaved = not (took_turns or side.recording or first.recording)
        if interleaved:
            ratio = paired_ratio(side.rounds_ms, first.rounds_ms)
            spreads = (side.spread, first.spread) if is_apart else (COPY_SPREAD,)
            ratio = with_margins(ratio.value, margin_of(ratio), *spreads)
        else:
            ratio = separate_ratio(side, first)
        comparisons.append(
            {
                "name": name,
                "ratio": ratio.value,
                "low": ratio.low,
                "high": ratio.high,
                "verdict": "inconclusive" if 0 < rounds < FEWEST_ROUNDS else ratio.verdict,
                "interleaved": interleaved,
            }
        )
    return {
        "comparisons": comparisons,
        "rounds": rounds,
        "took_turns": took_turns,
        "notes": list(notes),
        "sides": [to_plain(side) | {"name": name} for side, name in zip(sides, names, strict=True)],
    }


def settings_in_words(conditions: Conditions) -> dict[str, str]:
    """Whatever changes the work of a call, as it would stand in a side's name."""
    settings, model = conditions.settings, conditions.model
    return {
        "architecture": model.architecture,
        "weights": model.weights or "",
        "device": conditions.device.id,
        "dtype": conditions.workload.dtype,
        "input": re.sub(r":b?float\d+", "", describe_inputs(conditions.workload.inputs)),
        "threads": f"{settings.threads} thread{'s' * (settings.threads != 1)}",
        "cudnn.benchmark": "cudnn.benchmark" * settings.cudnn_benchmark,
        "gradients": "gradients" * settings.grad,
        "feedback": "feedback" * bool(settings.feedback),
        "idle gap": f"idle {settings.idle_ms:g} ms" * bool(settings.idle_ms),
        "shapes": f"{settings.vary_shapes} shapes" * (settings.vary_shapes > 1),
        "speed-ups": "+".join(settings.speedups),
    }


def names_of(sides: Sequence[Measured]) -> list[str]:
    """Short, and no two alike."""
    sources = [s.recording.path if s.recording else s.conditions.model.source for s in sides]
    # The home folder's name is the user's, and must not be what tells two sides apart.
    sources = [source.replace(f"{Path.home()}{os.sep}", f"~{os.sep}", 1) for source in sources]
    titles = [_title(source, sources) for source in sources]
    words = [
        {"run": f"run {side.recording.run}"}
        if side.recording
        else settings_in_words(side.conditions)
        for side in sides
    ]
    names = []
    for title, own in zip(titles, words, strict=True):
        twins = [each for other, each in zip(titles, words, strict=True) if other == title]
        others = twins if own == twins[0] else twins[:1]  # later ones, by what they change
        apart = [
            text for key, text in own.items() if text and any(t.get(key) != text for t in others)
        ]
        names.append(f"{title} ({', '.join(apart)})" if apart else title)
    return [
        f"{name} #{number}" if names.count(name) > 1 else name
        for number, name in enumerate(names, 1)
    ]


def _title(source: str, sources: Sequence[str]) -> str:
    """The end of its path, with as many folders as it takes to tell it from the others."""
    own, others = parse_source(source), [parse_source(each) for each in set(sources) - {source}]
    for parts in range(1, len(source) + 1):
        if all(other.title(parts) != own.title(parts) for other in others):
            return own.title(parts)
    return source
