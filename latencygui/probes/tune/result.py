"""Holds what Tune found. The fields are the keys of its JSON."""

from dataclasses import dataclass, replace
from typing import Literal, TypeGuard

from latencygui.records.page_faults import Paging
from latencygui.records.plain import Json, from_plain
from latencygui.stats.ratio import Verdict

Outcome = Literal["accepted", "rejected", "failed", "dropped", "unfinished"]


@dataclass(frozen=True)
class Candidate:
    id: str  # of its recipe
    outcome: Outcome
    accepted: bool = False
    speedup: float | None = None
    low: float | None = None  # the 95% interval of the speed-up
    high: float | None = None
    verdict: Verdict | None = None
    latency_ms: float | None = None
    original_ms: float | None = None  # in the same rounds
    rounds: int | None = None
    output_error: float | None = None
    one_off_ms: float | None = None
    peak_bytes: int | None = None
    reason: str | None = None  # why it is not accepted
    code: str | None = None  # follows the user's own loading
    snippet: str | None = None  # stands alone
    paging: Paging | None = None
    original_paging: Paging | None = None
    found_after_s: float = 0.0
    is_fresh: bool = False  # measured again, in a new process
    repay_calls: int | None = None
    search_speedup: float | None = None  # what it read before that
    # These are for an export. Together they are its one-off cost.
    build_ms: float | None = None
    load_ms: float | None = None
    note: str | None = None  # says where ONNX Runtime ran it
    # These are for a model that generates, whose call is a request.
    first_token_ms: float | None = None
    token_ms: float | None = None
    original_token_ms: float | None = None
    times_floor: float | None = None  # of its own dtype
    token_gap: float | None = None  # below the original's best logit, in standard deviations


class AcceptedCandidate(Candidate):
    """Tells mypy which fields an accepted candidate is sure to have."""

    speedup: float
    low: float
    high: float
    latency_ms: float
    original_ms: float
    one_off_ms: float
    code: str
    snippet: str


def is_accepted(candidate: Candidate | None) -> TypeGuard[AcceptedCandidate]:
    return candidate is not None and candidate.accepted


@dataclass(frozen=True)
class Original:
    latency_ms: float
    first_call_ms: float
    busy_ms: float | None
    peak_bytes: int | None
    first_token_ms: float | None = None
    token_ms: float | None = None
    floor_ms: float | None = None


@dataclass(frozen=True)
class CheckSummary:
    """Says how much the check of outputs can show."""

    inputs: int
    feedback_steps: int
    output_is_zero: bool
    output_varies: bool
    logit_tolerance: float | None = None  # set if it generates; for the original's own dtype
    position_matters: bool = True  # A frozen one would move the logits past that tolerance.
    shows_nothing: bool = False  # So only steps that keep the model's arithmetic were tried.
    weights_rescaled: bool = False  # The random ones were, for the original and every candidate.


@dataclass(frozen=True)
class OlderCheckSummary(CheckSummary):
    """Adds the warnings of older recordings, whose Tune accepted what is now rejected."""

    writes_to_input: bool = False
    hides_tensors: bool = False


@dataclass(frozen=True)
class TuneResult:
    candidates: tuple[Candidate, ...]
    best: str | None  # the winner's id
    leader: str | None  # the id of the best so far, until the search is complete
    is_complete: bool
    ran_out_of_budget: bool
    original: Original
    launch_bound: bool
    check: CheckSummary
    tolerance: float
    budget_s: float
    load_s: float
    elapsed_s: float
    outside_paths: tuple[str, ...] = ()  # that the winner's folder reads, and does not hold

    @property
    def generates(self) -> bool:
        return self.check.logit_tolerance is not None

    def candidate(self, recipe_id: str | None) -> Candidate | None:
        return next((each for each in self.candidates if each.id == recipe_id), None)

    def ranked(self) -> list[Candidate]:
        """Returns the winner, the others by their speed-up, and then those that have none."""
        first = self.best or self.leader
        return sorted(self.candidates, key=lambda each: (each.id != first, -(each.speedup or 0)))


def from_json(data: Json) -> TuneResult:
    return replace(from_plain(TuneResult, data), check=from_plain(OlderCheckSummary, data["check"]))
