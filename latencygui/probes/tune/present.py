"""Puts what Tune found into words and rows, for the terminal, the tab, the CSV and the report."""

from collections.abc import Iterator

from latencygui.probes.presenter import Presenter, Rows
from latencygui.probes.tune.recipe import recipe_title
from latencygui.probes.tune.result import (
    AcceptedCandidate,
    Candidate,
    OlderCheckSummary,
    TuneResult,
    from_json,
    is_accepted,
)
from latencygui.records.recording import Result
from latencygui.records.source import names_line
from latencygui.records.speedups import exports
from latencygui.stats.ratio import is_far_from
from latencygui.text.blocks import Block, Code, Paragraph, Table, asides
from latencygui.text.page_faults import paging_notes
from latencygui.text.terminal import columns, heading, wrapped
from latencygui.text.wording import (
    UNKNOWN,
    byte_size,
    count,
    duration,
    duration_range,
    significant,
    times,
)

NOTABLE_DRIFT = 1.1
TITLES = [
    "Candidate",
    "Speed-up",
    "95% interval",
    "Latency",
    "Error",
    "One-off",
    "Repaid after",
    "Memory",
    "Verdict",
]
_TOKEN_TITLES = ["Request", "Token", "× floor", "Error", "One-off"]


def titles(tune: TuneResult) -> list[str]:
    return [*TITLES[:3], *_TOKEN_TITLES, TITLES[-1]] if tune.generates else TITLES


def cells(tune: TuneResult, candidate: Candidate) -> list[str]:
    """Returns the candidate's cells, in the order of its titles."""
    error, calls = candidate.output_error, candidate.repay_calls
    places = {tune.leader: "best so far", tune.best: "best"}
    figures = [
        _factor(candidate.speedup),
        _interval(candidate) if is_accepted(candidate) else UNKNOWN,
    ]
    if is_flattered(tune, candidate):
        places[candidate.id], figures = "did not beat best", [UNKNOWN, UNKNOWN]
    error_text = UNKNOWN if error is None else f"{error:.1e}" if error else "0"
    details = [error_text, duration(candidate.one_off_ms or None)]
    if tune.generates:
        details = [duration(candidate.token_ms), _factor(candidate.times_floor), *details]
    else:
        repaid = UNKNOWN if calls is None else count(calls, "call")
        details += [repaid, byte_size(candidate.peak_bytes)]
    return [
        recipe_title(candidate.id),
        *figures,
        duration(candidate.latency_ms),
        *details,
        places.get(candidate.id) or candidate.verdict or candidate.outcome,
    ]


def original_cells(tune: TuneResult) -> list[str]:
    """Returns the original's row. Its time drifts, so it is that of the headline's rounds."""
    best = tune.candidate(tune.best or tune.leader)
    latency = duration(best.original_ms if best else tune.original.latency_ms)
    memory = byte_size(tune.original.peak_bytes)
    if tune.generates:
        token_ms = (best and best.original_token_ms) or tune.original.token_ms
        floor_ms = tune.original.floor_ms
        above = _factor(token_ms / floor_ms if token_ms and floor_ms else None)
        return ["The original", "", "", latency, duration(token_ms), above, "", "", ""]
    return ["The original", "", "", latency, "", "", "", memory, ""]


def headline(tune: TuneResult) -> tuple[str, str]:
    """Returns a figure, and the one sentence that follows it."""
    if best := tune.candidate(tune.best):
        against = f"{duration(best.latency_ms)} against {duration(best.original_ms)}"
        return _factor(best.speedup), f"faster with {recipe_title(best.id)}: {against}."
    if leader := tune.candidate(tune.leader):
        text = f"so far, with {recipe_title(leader.id)}, which is yet to be measured afresh."
        return _factor(leader.speedup), text
    tried = sum(each.outcome != "unfinished" for each in tune.candidates)
    if not tune.is_complete:
        so_far = f"Nothing has helped so far, of {count(tried, 'candidate')}."
        return UNKNOWN, so_far if tried else "No candidate has been measured yet."
    if any(each.is_fresh for each in tune.candidates):
        text = "What led the search did not hold up when it was checked and timed afresh."
        return "No sure gain", text
    if tune.check.shows_nothing:
        text = "The model's output shows nothing of its work, and no step that is safe helped."
        return "Nothing to check", text
    if tried == 1:
        text = "The one candidate tried was not both right and surely faster."
    else:
        text = f"Of {tried} candidates, none was both right and surely faster."
    if tune.ran_out_of_budget:
        return "Nothing found yet", text if tried else "No candidate was ready in time."
    return "Nothing helps", text


def answer(tune: TuneResult) -> str:
    return _joined(tune, *headline(tune))


def _joined(tune: TuneResult, figure: str, sentence: str) -> str:
    if tune.best or tune.leader:
        return f"{figure} {sentence}"
    return sentence if figure == UNKNOWN else f"{figure}: {sentence[0].lower()}{sentence[1:]}"


def why_rows_read_higher(tune: TuneResult) -> str:
    """Says why a finalist shows a larger speed-up than the headline does, if one does."""
    higher = (each for each in tune.ranked() if each.is_fresh and _reads_higher(tune, each))
    if (finalist := next(higher, None)) is None:
        return ""
    return (
        f"{recipe_title(finalist.id)} reads {_factor(finalist.speedup)} against the original, "
        "but its interval is too wide to be sure of any gain."
    )


def is_flattered(tune: TuneResult, candidate: Candidate) -> bool:
    """Tells whether its speed-up exceeds the best one, though it did not beat the leader."""
    return not candidate.is_fresh and _reads_higher(tune, candidate)


def _reads_higher(tune: TuneResult, candidate: Candidate) -> bool:
    best = tune.candidate(tune.best or tune.leader)
    if not (is_accepted(best) and is_accepted(candidate)):
        return False
    return candidate.speedup > best.speedup and _factor(candidate.speedup) != _factor(best.speedup)


def explain(candidate: Candidate) -> str:
    if not is_accepted(candidate):
        return str(candidate.reason)
    where = "afresh, in a new process" if candidate.is_fresh else "during the search"
    text = (
        f"{duration(candidate.latency_ms)} against {duration(candidate.original_ms)}, "
        f"measured {where} (95%: {_interval(candidate)})."
    )
    if is_far_from(candidate.speedup, candidate.original_ms / candidate.latency_ms):
        text += " The speed-up is taken round by round, so drift moves it less than these medians."
    if candidate.token_ms:
        above = f" ({times(candidate.times_floor)} the floor)" if candidate.times_floor else ""
        text += f" A token takes {duration(candidate.token_ms)}{above}"
        text += f" against {duration(candidate.original_token_ms)}."
    if candidate.build_ms and candidate.load_ms is not None:
        text += f" Building it takes {duration(candidate.build_ms)}, once, and loading it "
        text += f"{duration(candidate.load_ms)} at each start."
        if candidate.repay_calls:
            text += f" Both are repaid after {count(candidate.repay_calls, 'call')}."
    elif candidate.repay_calls:
        unit = "request" if candidate.first_token_ms else "call"
        text += f" Setting it up costs {duration(candidate.one_off_ms)}, "
        text += f"repaid after {count(candidate.repay_calls, unit)}."
    return f"{text} {candidate.note}" if candidate.note else text


def reasons(tune: TuneResult) -> list[tuple[str, str]]:
    """Returns each reason for a row that was not accepted, after the ids that share it."""
    ids: dict[str, list[str]] = {}
    for each in tune.ranked():
        if each.reason:
            ids.setdefault(each.reason, []).append(each.id)
    return [(", ".join(names), reason) for reason, names in ids.items()]


def _in_full(tune: TuneResult) -> tuple[str, str]:
    """Returns the headline with what the tab shows beside it."""
    figure, sentence = headline(tune)
    if best := tune.candidate(tune.best):
        sentence = f"faster with {recipe_title(best.id)}. {explain(best)}"
    return figure, f"{sentence} {why_rows_read_higher(tune)}".rstrip()


def notes(result: Result[TuneResult]) -> list[str]:
    """Returns sentences on how far the check and the figures can be trusted."""
    tune, check, original = result.data, result.data.check, result.data.original
    steps = f" and over {check.feedback_steps} steps of feedback" if check.feedback_steps else ""
    inputs = count(check.inputs, "input")
    found = [f"Outputs were checked on {inputs}{steps}, with a tolerance of {tune.tolerance:g}."]
    if tune.generates:
        found = _token_notes(tune)
    if check.shows_nothing:
        found = [
            "The model's output shows nothing of its work, so no candidate is checked. Only steps "
            "that keep its precision and its branches were tried."
        ]
    elif check.output_is_zero:
        found.append(
            "The model's output is all zeros, so that proves nothing: use trained weights."
        )
    elif check.inputs == 1:
        found.append("No other input could be tried, so that check is weak.")
    elif not check.output_varies:
        found.append("The output hardly depends on the input, so that check is weak.")
    elif not check.position_matters:
        found.append("The logits hardly depend on a token's position, so that check is weak.")
    if isinstance(check, OlderCheckSummary) and check.writes_to_input:
        found.append(
            "The model writes to its input. A speed-up that converts inputs, or a CUDA graph, "
            "writes to a copy instead: do not use one if your code reads what was written."
        )
    if isinstance(check, OlderCheckSummary) and check.hides_tensors:
        found.append(
            "The model takes or returns a class whose tensors the speed-ups cannot convert or "
            "copy. They are checked, but stay in the speed-up's precision, and a graph cannot "
            "pass. A tuple or a dict avoids that; for a transformers model, use_cache=False."
        )
    if check.weights_rescaled:
        found.append(
            "The random weights were rescaled, since their output showed nothing. The original and "
            "each candidate were timed so, which may differ from Latency, and an export holds them."
        )
    if result.conditions and result.conditions.model.random_weights:
        found.append("Trained weights will give other errors than these random ones.")
    if tune.launch_bound and original.busy_ms:
        found.append(
            f"The GPU was busy for only {duration(original.busy_ms)} of the original's "
            f"{duration(original.latency_ms)}, so fewer launches were tried first."
        )
    beside = [each.original_ms for each in tune.candidates if is_accepted(each)]
    if beside and max(beside) > NOTABLE_DRIFT * min(beside):
        found.append(
            f"The original drifted from {duration_range(min(beside), max(beside))}, so the rows "
            "compare only roughly: each is against the original in its own rounds."
        )
    if any(is_flattered(tune, each) for each in tune.candidates):
        found.append("A row that only noise or drift would put above the best shows no speed-up.")
    if best := tune.candidate(tune.best):
        found += paging_notes({"the original": best.original_paging, "the winner": best.paging})
        if exports(best.id.split("+")):
            found.append("An export is for one input shape, and builds again for each other one.")
        elif "fold-bn" in best.id:
            found.append("Folding traces the model: pass it the same arguments, optional ones too.")
    if tune.ran_out_of_budget:
        found.append(f"The budget of {tune.budget_s:g} s ran out; a longer one would try more.")
    return found


def _token_notes(tune: TuneResult) -> list[str]:
    requests, best = count(tune.check.inputs, "request"), tune.candidate(tune.best)
    found = [
        f"Tokens were fed back to the original in {requests}. The error is in standard deviations "
        f"of its logits, and may be {tune.check.logit_tolerance:.2g} in its own dtype."
    ]
    if best and best.token_gap is not None:
        found.append(
            f"The winner's choices were within {best.token_gap:.2g} of the best logit, so its text "
            "may leave the original's at a near tie."
            if best.token_gap
            else "The winner's best logit was always the original's."
        )
    if tune.original.floor_ms:
        found.append(f"The original's floor is {duration(tune.original.floor_ms)} a token.")
    return found


def _factor(value: float | None) -> str:
    return UNKNOWN if value is None else f"{significant(value)}×"


def _interval(candidate: AcceptedCandidate) -> str:
    return f"{significant(candidate.low)} to {significant(candidate.high)}"


def _terminal(result: Result[TuneResult]) -> str:
    tune, ranked = result.data, result.data.ranked()
    rows = [titles(tune), original_cells(tune)]
    rows += ([each.id, *cells(tune, each)[1:]] for each in ranked)
    # The names are long, so they go last.
    lines = [*heading(result), "", *columns([[*row[1:], row[0]] for row in rows], left=(7, 8)), ""]
    lines += wrapped(*(f"{ids}: {reason}" for ids, reason in reasons(tune)))
    lines += [*wrapped(*notes(result)), "", *wrapped(_joined(tune, *_in_full(tune)))]
    if is_accepted(best := tune.candidate(tune.best)):
        is_line = result.conditions and names_line(result.conditions.model.source)
        state = "as the script has it" if is_line else "on its device and in eval mode"
        lines += ["", f"# With your model {state}, before its first call:"]
        lines.append(best.code.rstrip())
    return "\n".join(lines)


def _csv_table(result: Result[TuneResult]) -> Rows:
    fields = ["id", "accepted", "outcome", "verdict", "speedup", "low", "high", "latency_ms"]
    fields += ["original_ms", "output_error", "one_off_ms", "repay_calls", "peak_bytes"]
    fields += ["is_fresh", "reason", "build_ms", "load_ms"]
    if result.data.generates:
        fields += ["first_token_ms", "token_ms", "original_token_ms", "times_floor", "token_gap"]
    rows = [
        [*(getattr(each, name) for name in fields), each.id == result.data.best]
        for each in result.data.candidates
    ]
    return [[*fields, "best"], *rows]


def _blocks(result: Result[TuneResult]) -> Iterator[Block]:
    tune, ranked = result.data, result.data.ranked()
    figure, sentence = _in_full(tune)
    yield Paragraph(sentence, figure)
    rows = [titles(tune), original_cells(tune), *(cells(tune, each) for each in ranked)]
    yield Table(rows, figures=range(1, 8))
    yield from (Paragraph(reason, f"{ids}:", True) for ids, reason in reasons(tune))
    yield from asides(notes(result))
    if is_accepted(best := tune.candidate(tune.best)):
        yield Code("The winner as code", best.code)


PRESENTER = Presenter(from_json, _terminal, _csv_table, _blocks)
