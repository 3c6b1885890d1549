"""What a search for speed-ups found, in words and as a table."""

from typing import Any

from latencygui.probes import PROBES
from latencygui.probes.presenter import Presenter
from latencygui.probes.tune.spec import title
from latencygui.records.page_faults import Paging
from latencygui.records.plain import from_plain
from latencygui.records.recording import Result
from latencygui.stats.ratio import is_far_from
from latencygui.text.page_faults import paging_notes
from latencygui.text.wording import (
    UNKNOWN,
    byte_size,
    count,
    duration,
    duration_range,
    significant,
)

Entry = dict[str, Any]

NOTABLE_DRIFT = 1.1
TITLES = (
    *("Candidate", "Speed-up", "95% interval", "Latency", "Error"),
    *("One-off", "Repaid after", "Memory", "Verdict"),
)
_COLUMNS = (
    *("id", "accepted", "outcome", "verdict", "speedup", "low", "high", "latency_ms"),
    *("original_ms", "output_error", "one_off_ms", "repay_calls", "peak_bytes", "is_fresh"),
    "reason",
)


def candidate(data: Entry, name: str | None) -> Entry | None:
    return next((each for each in data["candidates"] if each["id"] == name), None)


def ranked(data: Entry) -> list[Entry]:
    """The winner, the others by their speed-up, then those that have none."""
    first = data["best"] or data["leader"]
    return sorted(
        data["candidates"], key=lambda each: (each["id"] != first, -(each["speedup"] or 0))
    )


def factor(value: float | None) -> str:
    return UNKNOWN if value is None else f"{significant(value)}×"


def verdict(data: Entry, each: Entry) -> str:
    if each["id"] == data["best"]:
        return "best"
    if each["id"] == data["leader"]:
        return "best so far"
    return str(each["verdict"] or each["outcome"])


def cells(data: Entry, each: Entry) -> list[str]:
    """Under TITLES."""
    error, calls = each["output_error"], each["repay_calls"]
    return [
        title(each["id"]),
        factor(each["speedup"]),
        _interval(each) if each["accepted"] else UNKNOWN,
        duration(each["latency_ms"]),
        UNKNOWN if error is None else f"{error:.1e}" if error else "0",
        duration(each["one_off_ms"] or None),
        UNKNOWN if calls is None else count(calls, "call"),
        byte_size(each["peak_bytes"]),
        verdict(data, each),
    ]


def original_cells(data: Entry) -> list[str]:
    original = data["original"]
    latency = duration(original["latency_ms"])
    return ["The original", "", "", latency, "", "", "", byte_size(original["peak_bytes"]), ""]


def headline(data: Entry) -> tuple[str, str]:
    """A figure, and the sentence that follows it."""
    if best := candidate(data, data["best"]):
        return factor(best["speedup"]), f"faster with {title(best['id'])}. {explain(best)}"
    if leader := candidate(data, data["leader"]):
        text = f"so far, with {title(leader['id'])}. It has not been measured afresh, "
        return factor(leader["speedup"]), f"{text}and the best of many readings tends to flatter."
    tried = sum(each["outcome"] != "unfinished" for each in data["candidates"])
    if not data["is_complete"]:
        so_far = f"Nothing has helped so far, of {count(tried, 'candidate')}."
        return UNKNOWN, so_far if tried else "No candidate has been measured yet."
    if any(each["is_fresh"] for each in data["candidates"]):
        text = "What led the search did not hold up when it was checked and timed afresh."
        return "No sure gain", text
    if tried == 1:
        text = "The one candidate tried was not both right and surely faster."
    else:
        text = f"Of {tried} candidates, none was both right and surely faster."
    if data["ran_out_of_budget"]:
        return "Nothing found yet", text if tried else "No candidate was ready in time."
    return "Nothing helps", text


def explain(each: Entry) -> str:
    if not each["accepted"]:
        return str(each["reason"])
    where = "afresh, in a new process" if each["is_fresh"] else "during the search"
    text = (
        f"{duration(each['latency_ms'])} against {duration(each['original_ms'])}, measured {where} "
        f"(95%: {_interval(each)})."
    )
    if is_far_from(each["speedup"], each["original_ms"] / each["latency_ms"]):
        text += " The speed-up is taken round by round, so drift moves it less than these medians."
    if each["repay_calls"]:
        text += f" Setting it up costs {duration(each['one_off_ms'])}, "
        text += f"repaid after {count(each['repay_calls'], 'call')}."
    return text


def notes(result: Result) -> list[str]:
    data = result.data
    check, original = data["check"], data["original"]
    steps = check["feedback_steps"]
    found = [
        f"Outputs were checked on {count(check['inputs'], 'input')}"
        f"{f' and over {steps} steps of feedback' if steps else ''}, with a tolerance "
        f"of {data['tolerance']:g}."
    ]
    if check["output_is_zero"]:
        found.append(
            "The model's output is all zeros, so that proves nothing: use trained weights."
        )
    elif check["inputs"] == 1:
        found.append("No other input could be tried, so that check is weak.")
    elif not check["output_varies"]:
        found.append("The output hardly depends on the input, so that check is weak.")
    # Only older recordings have these two keys. They accepted what is now rejected.
    if check.get("writes_to_input"):
        found.append(
            "The model writes to its input. A speed-up that converts inputs, or a CUDA graph, "
            "writes to a copy instead: do not use one if your code reads what was written."
        )
    if check.get("hides_tensors"):
        found.append(
            "The model takes or returns a class whose tensors the speed-ups cannot convert or "
            "copy. They are checked, but stay in the speed-up's precision, and a graph cannot "
            "pass. A tuple or a dict avoids that; for a transformers model, use_cache=False."
        )
    if result.conditions and result.conditions.model.random_weights:
        found.append("Trained weights will give other errors than these random ones.")
    if data["launch_bound"] and original["busy_ms"]:
        found.append(
            f"The GPU was busy for only {duration(original['busy_ms'])} of the original's "
            f"{duration(original['latency_ms'])}, so fewer launches were tried first."
        )
    beside = [each["original_ms"] for each in data["candidates"] if each["accepted"]]
    if beside and max(beside) > NOTABLE_DRIFT * min(beside):
        found.append(
            f"The original drifted from {duration_range(min(beside), max(beside))}, so compare "
            "the speed-ups and not the latencies: each is against the original in its own rounds."
        )
    if best := candidate(data, data["best"]):
        paged = {"the original": best.get("original_paging"), "the winner": best.get("paging")}
        found += paging_notes({k: v and from_plain(Paging, v) for k, v in paged.items()})
        if "fold-bn" in best["id"]:
            found.append("Folding traces the model: pass it the same arguments, optional ones too.")
    if data["ran_out_of_budget"]:
        found.append(f"The budget of {data['budget_s']:g} s ran out; a longer one would try more.")
    return found


def table(result: Result) -> list[list[Any]]:
    data = result.data
    rows = [
        [*(each[key] for key in _COLUMNS), each["id"] == data["best"]]
        for each in data["candidates"]
    ]
    return [[*_COLUMNS, "best"], *rows]


def _interval(each: Entry) -> str:
    return f"{significant(each['low'])} to {significant(each['high'])}"


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["tune"].part("command")._format(result),
    table,
    lambda result: PROBES["tune"].part("blocks").blocks(result),
)
