"""Finds which layers account for the difference between two sides."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from latencygui.probes.compare.reasons import uses_onnx
from latencygui.probes.compare.result import IDLE_ROW, LayerTime, Profile, SideResult
from latencygui.stats.ratio import Verdict
from latencygui.text.wording import duration

SHARED_PATHS = 0.75  # of the smaller model's, for the two to count as built alike


class Change(NamedTuple):
    name: str
    first_ms: float | None  # None where the side has no such layer
    other_ms: float | None

    @property
    def ms(self) -> float:
        return (self.other_ms or 0) - (self.first_ms or 0)

    @property
    def cells(self) -> list[str]:
        return [self.name, duration(self.first_ms), duration(self.other_ms), signed(self.ms)]


class Difference(NamedTuple):
    sentence: str
    rows: tuple[Change, ...] = ()  # largest first


def signed(ms: float) -> str:
    return f"{'−' if ms < 0 else '+'}{duration(abs(ms))}" if ms else "0"


def layer_difference(first: SideResult, other: SideResult, verdict: Verdict) -> Difference:
    mine, theirs = first.profile, other.profile
    if any(uses_onnx(side.conditions) for side in (first, other)):
        return _unknown("ONNX Runtime fuses and renames them")
    if mine is None or theirs is None:
        names = " and ".join(side.name for side in (first, other) if side.profile is None)
        return _unknown(f"there is no profile of {names}")
    if mine.by != theirs.by:
        opaque = first if mine.by == "operator" else other
        return _unknown(f"the profile of {opaque.name} shows operators and not modules")
    if mine.clock != theirs.clock:
        return _unknown("one side's time is a GPU's and the other's a CPU's")
    paths = [{(row.path, row.type) for row in each.layers} for each in (mine, theirs)]
    shared = len(paths[0] & paths[1]) / max(1, min(map(len, paths)))
    by_path = mine.by == "operator" or shared >= SHARED_PATHS
    # An older profile charges no layer, and would seem to have saved all of the other's idle time.
    with_idle = _charges_idle(mine) and _charges_idle(theirs)
    before, after = (
        _own_times(_without_stretch(profile, side.latency_ms), by_path, with_idle)
        for profile, side in ((mine, first), (theirs, other))
    )
    changes = [Change(name, before.get(name), after.get(name)) for name in before | after]
    rows = tuple(sorted(changes, key=lambda change: -abs(change.ms)))
    how = "by path" if by_path else "by type, since the paths differ"
    profiled_ms, measured_ms = sum(row.ms for row in rows), other.latency_ms - first.latency_ms
    text = (
        f"{'Layers' if mine.by == 'module' else 'Operators'} matched {how}, from one profiled "
        f"call of each side. The changes sum to {signed(profiled_ms)}; without the profiler the "
        f"medians differ by {signed(measured_ms)}."
    )
    if with_idle:
        text += " Each row includes the time that the GPU waited for its Python."
    if any(row.path == IDLE_ROW for row in (*mine.layers, *theirs.layers)):
        text += " The profiler stretches the GPU's waits, so they are scaled to fit each median."
    if verdict not in ("faster", "slower"):
        text += " No difference was established, so the changes may be noise."
    elif not (measured_ms and 0.5 <= profiled_ms / measured_ms <= 2):
        text += " These disagree, so the profiles do not explain the difference."
    if mine.is_scaled or theirs.is_scaled:
        text += " Decoding is scaled up from the first tokens, which alone were profiled."
    return Difference(text, rows)


def _unknown(reason: str) -> Difference:
    return Difference(f"Which layers account for a difference cannot be known: {reason}.")


def _charges_idle(profile: Profile) -> bool:
    return any(row.idle_ms for row in profile.layers)


def _without_stretch(profile: Profile, latency_ms: float) -> Profile:
    """Scales the idle time to the unprofiled call. Identical models differ by half in it."""
    if not (idle_ms := sum(row.self_ms for row in profile.layers if row.path == IDLE_ROW)):
        return profile
    scale = max(0.0, latency_ms - profile.work_ms) / idle_ms
    layers = (
        replace(row, self_ms=row.self_ms * scale)
        if row.path == IDLE_ROW
        else replace(row, idle_ms=row.idle_ms * scale)
        for row in profile.layers
    )
    return replace(profile, layers=tuple(layers))


def _own_times(profile: Profile, by_path: bool, with_idle: bool) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for row in profile.layers:
        idle_ms = row.idle_ms if with_idle else 0
        totals[_row_name(row) if by_path else row.type] += row.self_ms + idle_ms
    if with_idle:
        left_ms = totals.pop(IDLE_ROW, 0) - sum(row.idle_ms for row in profile.layers)
        totals["(other idle time)"] = max(0.0, left_ms)
    return dict(totals)


def _row_name(row: LayerTime) -> str:
    is_plain = row.type in ("operator", "phase") or row.path.startswith("(")
    return row.path if is_plain else f"{row.path} ({row.type})"
