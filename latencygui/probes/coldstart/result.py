"""Holds what a cold start found. docs/formats.md describes its JSON."""

from dataclasses import dataclass

from latencygui.records.plain import Json, from_plain, to_plain


@dataclass(frozen=True)
class Phase:
    id: str
    ms: float  # the mean over the processes
    min_ms: float
    max_ms: float
    note: str | None = None  # why it is absent, or holds more than its name says


@dataclass(frozen=True)
class ProcessTimes:
    total_ms: float  # on the parent's clock, from the launch until it reports its result
    phases_ms: dict[str, float]  # on its own clock; 0 where the loader has no code


@dataclass(frozen=True)
class LoaderTimes:
    phases: tuple[Phase, ...]
    total_ms: float
    total_min_ms: float
    total_max_ms: float
    second_call_ms: float | None
    trials: tuple[ProcessTimes, ...]

    @property
    def total(self) -> Phase:
        return Phase("total", self.total_ms, self.total_min_ms, self.total_max_ms)


@dataclass(frozen=True)
class Saving:
    verdict: str  # a key of spec.VERDICTS
    saved_ms: float | None = None
    saved_low_ms: float | None = None
    saved_high_ms: float | None = None
    moved_ms: float | None = None
    moved_from: str | None = None
    moved_to: str | None = None


@dataclass(frozen=True)
class Remedy:
    id: str
    snippet: str
    saving: Saving
    times: LoaderTimes | None = None  # None if it failed
    outputs_match: bool | None = None  # None if they were not checked
    output_error: float | None = None
    reason: str | None = None  # why it failed, or is wrong


@dataclass(frozen=True)
class SkippedRemedy:
    id: str
    reason: str


@dataclass(frozen=True)
class ImportTime:
    name: str
    phase: str
    ms: float


@dataclass(frozen=True)
class ColdStart:
    times: LoaderTimes  # of the usual loader, as is the snippet
    snippet: str
    imports: tuple[ImportTime, ...]
    remedies: tuple[Remedy, ...]
    best: str | None
    not_applicable: tuple[SkippedRemedy, ...]
    notes: tuple[str, ...]

    def remedy(self, name: str | None) -> Remedy | None:
        return next((each for each in self.remedies if each.id == name), None)


def from_json(values: Json) -> ColdStart:
    """Reads the JSON, in which the keys of `times` and `saving` lie among their owner's."""
    remedies = [
        {**each, "saving": each, "times": each if each["trials"] else None}
        for each in values["remedies"]
    ]
    return from_plain(ColdStart, {**values, "times": values, "remedies": remedies})


def to_json(cold_start: ColdStart) -> Json:
    values = to_plain(cold_start)
    untimed: Json = {"phases": [], "total_ms": None, "second_call_ms": None, "trials": []}
    for remedy in values["remedies"]:
        remedy.update(remedy.pop("saving"))
        remedy.update(remedy.pop("times") or untimed)
        for phase in remedy["phases"]:
            del phase["note"]  # Only the usual loader's phases have that key.
    return values.pop("times") | values
