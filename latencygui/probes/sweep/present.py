"""A sweep in words and rows, for the command, the tab and the report."""

import re
from typing import Any

from latencygui.probes import PROBES
from latencygui.probes.presenter import Presenter
from latencygui.probes.sweep.spec import CURVE_ENDS, VARIABLES, figure, name_value
from latencygui.records.page_faults import Paging
from latencygui.records.plain import from_plain
from latencygui.records.recording import Result
from latencygui.text.page_faults import paging_notes
from latencygui.text.wording import (
    UNKNOWN,
    byte_size,
    count,
    duration,
    duration_range,
    significant,
    times,
)

Entry = dict[str, Any]

_AGAINST_BUDGET = {"within": "within budget", "unsure": "too close to call", "over": "over budget"}
_KNEES = {
    "batch": "Throughput levels off at {}.",
    "threads": "Little is gained past {}.",
    "size": "Latency is level up to {}, and higher beyond.",
    "idle-ms": "Latency is level up to {}, and higher beyond.",
}
_BEST = {
    "batch": "the best is",
    "threads": "it is enough to have",
    "size": "the largest is",
    "idle-ms": "the longest is",
}
_CSV_KEYS = ("value", "latency_ms", "low", "high", "items", "items_per_s", "peak_bytes")
_CSV_KEYS_AFTER = ("rounds", "state", "budget", "inputs", "error")


def measured(data: Entry) -> list[Entry]:
    return [point for point in data["points"] if point["latency_ms"] is not None]


def curve_end(data: Entry) -> Entry | None:
    return next((point for point in data["points"] if point["state"] in CURVE_ENDS), None)


def headline(data: Entry) -> str:
    """The answer, in one sentence."""
    points, over = measured(data), data["over"]
    if not points:
        is_over = all(point["error"] for point in data["points"])
        return "No value could be measured." if is_over else "Nothing is measured yet."
    if any(point["low"] is None for point in points):
        return "These figures are provisional: there are too few rounds for an interval."
    if data["budget_ms"] is not None:
        return _budget_sentence(data, points)
    first, last = points[0], points[-1]
    if over in ("batch", "threads"):
        top = max(points, key=lambda point: point["items_per_s"])
        last = next((point for point in points if point["value"] == data["knee"]), top)
    if len(points) == 1:
        return f"With {name_value(over, first['value'])}: {_figures(first)}."
    start, end = name_value(over, first["value"]), name_value(over, last["value"])
    if over in ("batch", "threads"):
        if last["items"] / last["high"] <= first["items"] / first["low"]:
            return f"Nothing gives clearly more throughput than {start}: {_figures(first)}."
        gain = times(last["items_per_s"] / first["items_per_s"])
        return f"With {end}, throughput is {gain} that with {start}: {_figures(last)}."
    span = f"{duration(first['latency_ms'])} with {start}"
    span += f" and {duration(last['latency_ms'])} with {end}"
    overlap = last["low"] <= first["high"] and first["low"] <= last["high"]
    return f"A call takes {span}{', which is no clear difference' * overlap}."


def _budget_sentence(data: Entry, points: list[Entry]) -> str:
    over, budget = data["over"], duration(data["budget_ms"])
    best = next((point for point in points if point["value"] == data["best"]), None)
    if best:
        name = name_value(over, best["value"])
        return f"Within {budget}, {_BEST[over]} {name}: {_figures(best)}."
    fastest = min(points, key=lambda point: point["latency_ms"])
    surely = "surely " * any(point["budget"] == "unsure" for point in points)
    return (
        f"Nothing {surely}fits within {budget}: the fastest, {name_value(over, fastest['value'])}, "
        f"takes {duration_range(fastest['low'], fastest['high'])}."
    )


def _figures(point: Entry) -> str:
    return f"{duration(point['latency_ms'])} a call, {significant(point['items_per_s'])} items/s"


def details(data: Entry) -> list[str]:
    """What else the curve shows."""
    over, sentences = data["over"], [data["doubt"]] if data.get("doubt") else []
    judged = [point for point in measured(data) if point["low"] is not None]
    if unsure := [figure(point["value"]) for point in judged if point["budget"] == "unsure"]:
        sentences.append(f"Too close to the budget to call: {', '.join(unsure)}.")
    if data["knee"] is not None:
        sentences.append(_KNEES[over].format(name_value(over, data["knee"])))
    elif len(judged) >= 3:
        sentences.append("These values show no clear knee.")
    if end := curve_end(data):
        is_memory = end["state"] == "out-of-memory"
        what = "Memory ran out" if is_memory else f"The model {CURVE_ENDS[end['state']]}"
        sentences.append(f"{what} at {name_value(over, end['value'])}.")
    if rejected := sum(point["state"] == "rejected" for point in data["points"]):
        sentences.append(f"The model failed on {count(rejected, 'value')}.")
    paged = {name_value(over, each["value"]): each.get("paging") for each in judged}
    return sentences + paging_notes({k: v and from_plain(Paging, v) for k, v in paged.items()})


def method(data: Entry) -> list[str]:
    """What was changed, and what the figures mean."""
    sentences = [data["changes"], data["item"], *data["notes"]]
    if rounds := max((point["rounds"] for point in data["points"]), default=0):
        sentences.append(f"Latency is synchronized, over {count(rounds, 'interleaved round')}.")
    if any(point["peak_bytes"] is not None for point in data["points"]):
        sentences.append("Memory is that of the weights, the inputs and one call's tensors.")
    return list(filter(None, sentences))


def titles(over: str) -> list[str]:
    figures = ["Latency", "95% interval", "Items/s", "Peak memory"]
    return [VARIABLES[over].title, *figures, "Shapes", "Note"]


def rows(data: Entry) -> list[list[str]]:
    """Under `titles`."""
    return [
        [
            figure(point["value"]),
            duration(point["latency_ms"]),
            UNKNOWN if point["low"] is None else duration_range(point["low"], point["high"]),
            UNKNOWN if point["items_per_s"] is None else significant(point["items_per_s"]),
            byte_size(point["peak_bytes"]),
            re.sub(r":\w+|\w+=", "", point["inputs"] or ""),  # names and dtypes do not change
            _note(data, point),
        ]
        for point in data["points"]
    ]


def _note(data: Entry, point: Entry) -> str:
    if point["latency_ms"] is None:
        others = {"rejected": "failed", "not-tried": "not tried", "waiting": "not yet measured"}
        return {**CURVE_ENDS, **others}[point["state"]]
    if point["low"] is None:
        return "provisional"
    marks = [name for name in ("best", "knee") if data[name] == point["value"]]
    return ", ".join(filter(None, [*marks, _AGAINST_BUDGET.get(point["budget"])]))


def errors(data: Entry) -> list[str]:
    return [
        f"At {name_value(data['over'], point['value'])}: {point['error']}"
        for point in data["points"]
        if point["error"] and point["state"] != "not-tried"
    ]


def table(result: Result) -> list[list[Any]]:
    data, conditions, keys = result.data, result.conditions, (*_CSV_KEYS, *_CSV_KEYS_AFTER)
    about = {
        "model": conditions and conditions.model.name,
        "device": conditions and conditions.device.id,
        "device_name": conditions and conditions.device.name,
    }
    lines: list[list[Any]] = [["over", *keys, "knee", "best", "budget_ms", *about]]
    for point in data["points"]:
        marks = [data[name] == point["value"] for name in ("knee", "best")]
        figures = [data["over"], *map(point.get, keys), *marks, data["budget_ms"]]
        lines.append([*figures, *about.values()])
    return lines


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["sweep"].part("command")._format(result),
    table,
    lambda result: PROBES["sweep"].part("blocks").blocks(result),
)
