"""Holds what Compare found. The fields are the JSON keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from latencygui.probes.compare.scripts.result import LineChange, ScriptSide
from latencygui.probes.layers.result import Clock, Phase, ProfiledCall, RowKind
from latencygui.records.page_faults import Paging
from latencygui.records.recording import Conditions, Environment
from latencygui.stats.probe_tokens import TokenTimes
from latencygui.stats.ratio import MARGIN, Verdict

FEWEST_ROUNDS = 10
MOST_SAMPLES = 500  # of a side, for its distribution
UNKNOWN_MARGIN = 0.25  # for a run too short to have an interval
LAUNCH_BOUND_IDLE = 0.3  # From this share of a call on, the host alone sets the pace.
IDLE_ROW = "(device idle)"
UNRELATED = 0.3  # No rounding moves an output by this share of its largest value.


@dataclass(frozen=True)
class RecordedRun:
    path: str
    run: int
    created: str


@dataclass(frozen=True)
class LayerTime:
    path: str
    type: str
    self_ms: float
    idle_ms: float = 0.0  # its part of the row for the device's idle time
    calls: int | None = None


@dataclass(frozen=True)
class Profile:
    by: RowKind
    clock: Clock
    layers: tuple[LayerTime, ...]  # Their `self_ms` sum to the profiled call.
    is_scaled: bool = False  # Its decoding stands for more tokens than were profiled.

    @property
    def work_ms(self) -> float:
        """Returns the call's time without the device's idle time."""
        return sum(row.self_ms for row in self.layers if row.path != IDLE_ROW)

    @classmethod
    def of(cls, call: ProfiledCall, whole: TokenTimes | None) -> Profile:
        """Takes the `whole` request too, if the call is the start of one."""
        decoding = call.phase("decoding") or Phase("decoding", 0, 0.0)
        more = (
            max(0, (whole.new_tokens - 1) / decoding.tokens - 1) if whole and decoding.tokens else 0
        )
        layers = []
        for each in call.layers:
            scale = 1 + more if decoding.holds(each) else 1
            own_ms, idle_ms = each.self_ms * scale, (each.idle_ms or 0) * scale
            calls = each.calls and round(each.calls * scale)
            layers.append(LayerTime(each.path, each.type, own_ms, idle_ms, calls))
        rest = {
            "(unattributed)": call.unattributed_ms + more * decoding.unattributed_ms,
            IDLE_ROW: call.idle_ms + more * decoding.idle_ms,
        }
        layers += [LayerTime(name, name, ms) for name, ms in rest.items() if ms]
        return cls(call.by, call.clock, tuple(layers), more > 0)


@dataclass(frozen=True)
class Precision:
    """Holds what a replay showed of the layers that compute in fewer bits than float32."""

    name: str
    ratio: float | None = None  # their time over that of float32 copies
    share: float | None = None  # of a call that they take
    # These two are for int8.
    weights: int | None = None  # of the median layer
    overhead: float | None = None  # the share of their time that a layer of one weight takes too


@dataclass(frozen=True)
class Overheads:
    """Holds what was seen of a side that is compiled, or that runs in ONNX Runtime."""

    graphs: int = 0  # that torch.compile made
    obstacle: str = ""  # the first that it reported, such as a graph break
    empty_call_ms: float | None = None  # of a model of one operation, set up in the same way


@dataclass(frozen=True)
class Outputs:
    """Says how far a side's output is from the first's, when it is given the first's input."""

    verdict: Literal["identical", "differ", "not-comparable"]
    error: float | None = None  # as a share of the largest value; None where it has no size
    path: str = ""  # of the worst tensor, as the first side names it
    reason: str = ""  # why there is no error, as a clause
    is_discrete: bool = False  # The error is the share of whole numbers that differ.
    left_out: int = 0  # the first side's tensors that this side does not return
    has_other_weights: bool = False
    is_made_up: bool = False  # The input is, since the first side's own showed nothing.


@dataclass(frozen=True)
class Reason:
    """Says why a side that should be the faster of two is not."""

    id: str
    name: str  # of that side
    text: str


@dataclass(frozen=True)
class SideResult:
    conditions: Conditions
    environment: Environment
    latency_ms: float  # the median call, or a script's mean pass
    margin: float  # half the 95% interval of the latency's logarithm, within this run
    calls: int
    samples_ms: tuple[float, ...]
    rounds_ms: tuple[float, ...] = ()  # the median of each turn
    recording: RecordedRun | None = None
    name: str = ""
    first_call_ms: float | None = None
    busy_ms: float | None = None
    peak_bytes: int | None = None
    profile: Profile | None = None
    paging: Paging | None = None
    generation: TokenTimes | None = None  # set if a call makes one request
    script: ScriptSide | None = None  # set if the calls are passes of a script
    precision: Precision | None = None
    overheads: Overheads | None = None
    was_elsewhere: bool = False  # It was measured alone, on another machine or interpreter.

    @property
    def stands_apart(self) -> bool:
        """Tells whether it had no part in the rounds."""
        return bool(self.recording or self.was_elsewhere)

    @property
    def source(self) -> str:
        return self.recording.path if self.recording else self.conditions.model.source


@dataclass(frozen=True)
class Comparison:
    """Holds one side's time over the first's, with its 95% interval."""

    name: str
    ratio: float
    low: float
    high: float
    verdict: Verdict
    interleaved: bool
    outputs: Outputs | None = None  # None until it is checked, and for scripts
    reasons: tuple[Reason, ...] = ()
    # The rest are for scripts.
    is_other_loop: bool = False
    accounting_line: int | None = None  # an index into `lines`
    lines: tuple[LineChange, ...] = ()

    def straddles(self, percent: float) -> bool:
        """Tells whether the interval leaves open on which side of a budget the ratio lies."""
        return self.low <= 1 + percent / 100 < self.high


@dataclass(frozen=True)
class CompareResult:
    comparisons: tuple[Comparison, ...]  # from the second side on
    rounds: int  # 0 if all sides stand apart
    took_turns: bool
    notes: tuple[str, ...]
    sides: tuple[SideResult, ...]

    @property
    def later_sides(self) -> list[tuple[SideResult, Comparison]]:
        return list(zip(self.sides[1:], self.comparisons, strict=True))

    @property
    def best(self) -> int:
        """Returns the index of the comparison with the lowest ratio."""
        return min(range(len(self.comparisons)), key=lambda index: self.comparisons[index].ratio)

    def over_budget(self, percent: float) -> list[Comparison]:
        """Returns the comparisons over budget. If the interval cannot tell, the estimate does."""
        if are_too_few(self.rounds):
            return []
        limit = 1 + percent / 100
        return [c for c in self.comparisons if c.low > limit or c.ratio > max(limit, MARGIN)]


def are_too_few(rounds: int) -> bool:
    return 0 < rounds < FEWEST_ROUNDS


def thinned(times_ms: ArrayLike) -> tuple[float, ...]:
    """Sorts the times. Of many it keeps evenly spaced ranks, which keeps the distribution."""
    ordered = np.sort(np.asarray(times_ms, np.float64))
    ranks = np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_SAMPLES)).round().astype(int)
    return tuple(max(1e-6, round(value, 6)) for value in ordered[ranks].tolist())
