"""What the command and the tab say about the result of `compare`."""

import math
from collections.abc import Callable
from typing import Any

from latencygui.probes import PROBES
from latencygui.probes.compare.layer_difference import difference
from latencygui.probes.compare.result import FEWEST_ROUNDS, Measured, settings_in_words, straddles
from latencygui.probes.presenter import Presenter
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Result
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import MARGIN, is_far_from
from latencygui.text.page_faults import paging_notes
from latencygui.text.wording import UNKNOWN, byte_size, caveats, count, describe_inputs, duration

Data = dict[str, Any]

FEWEST_FOR_P90 = 100


def sides_of(data: Data) -> list[Measured]:
    return [from_plain(Measured, side) for side in data["sides"]]


def ratio_text(ratio: float) -> str:
    """Three decimals near 1, where the verdict turns on them."""
    return f"{ratio:.{max(0, 3 - math.floor(math.log10(ratio) + 0.5))}f}"


def interval_text(comparison: Data) -> str:
    return f"{ratio_text(comparison['low'])} to {ratio_text(comparison['high'])}"


def verdict_sentence(data: Data, index: int) -> str:
    """Of `comparisons[index]`."""
    comparison, first = data["comparisons"][index], data["sides"][0]["name"]
    name, verdict = comparison["name"], comparison["verdict"]
    opening = {
        "faster": f"{name} is faster than {first}",
        "slower": f"{name} is slower than {first}",
        "same": f"{name} is the same as {first}, within 1%",
        "inconclusive": f"{name} against {first} is inconclusive",
    }[verdict]
    ratio = ratio_text(comparison["ratio"])
    return f"{opening}: it takes {ratio} times as long (95%: {interval_text(comparison)})."


def over_budget(data: Data, percent: float) -> list[Data]:
    """The comparisons that break the budget. Where the interval cannot tell, the estimate does."""
    if 0 < data["rounds"] < FEWEST_ROUNDS:
        return []
    limit = 1 + percent / 100
    return [
        each
        for each in data["comparisons"]
        if each["low"] > limit or each["ratio"] > max(limit, MARGIN)
    ]


def budget_sentences(data: Data, percent: float) -> list[str]:
    broken, sentences = over_budget(data, percent), []
    for each in data["comparisons"]:
        text = f"{each['name']} {'breaks' if each in broken else 'is within'} the budget of "
        text += f"{percent:g}%"
        if straddles(each, percent):
            text += (
                f" by its estimate, {ratio_text(each['ratio'])} times as long. The interval, "
                f"{interval_text(each)}, could not decide"
            )
        elif each in broken:
            text += f": it is at least {each['low'] - 1:.1%} slower"
        sentences.append(f"{text}.")
    return sentences


def side_by_side(data: Data) -> list[list[str]]:
    """A header of names, then a row for each figure that any side has."""
    sides, comparisons = sides_of(data), data["comparisons"]

    def each(label: str, cell: Callable[[Measured], str]) -> list[str]:
        return [label, *map(cell, sides)]

    rows = [
        each("Latency, median", lambda side: duration(side.latency_ms)),
        ["Ratio", "1", *(ratio_text(item["ratio"]) for item in comparisons)],
        ["95% interval", "", *map(interval_text, comparisons)],
        ["Verdict", "", *(item["verdict"] for item in comparisons)],
        each("Slow calls, p90", lambda side: duration(p90_ms(side))),
        each("First call", lambda side: duration(side.first_call_ms)),
        each("GPU busy", lambda side: duration(side.busy_ms)),
        each("Peak of tensors", lambda side: byte_size(side.peak_bytes)),
        each("Parameters", lambda side: f"{side.conditions.model.parameters:,}"),
        each("Input", lambda side: describe_inputs(side.conditions.workload.inputs) or "none"),
        each("Device", _device),
        each("Calls", lambda side: f"{side.calls:,}" + " (recorded)" * bool(side.recording)),
    ]
    return [each("", lambda side: side.name), *(r for r in rows if set(r[1:]) != {UNKNOWN})]


def p90_ms(side: Measured) -> float | None:
    samples = side.samples_ms
    return samples[round(0.9 * (len(samples) - 1))] if len(samples) >= FEWEST_FOR_P90 else None


def _device(side: Measured) -> str:
    device, threads = side.conditions.device, side.conditions.settings.threads
    if device.kind.startswith("cpu") and threads:
        return f"{device.id}, {count(threads, 'thread')}"
    return device.id


def notes(data: Data) -> list[str]:
    """How it was measured, and whatever makes the sides unlike."""
    sides, found = sides_of(data), list(data["notes"])
    first, rounds = sides[0], count(data["rounds"], "round")
    if data["took_turns"]:
        found.append(
            "The sides took turns in memory and were not interleaved, so the interval is widened "
            "for drift between runs."
        )
    elif any(each["interleaved"] for each in data["comparisons"]):
        found.append(f"Interleaved in {rounds} of random order; every call is synchronized.")
    pairs = zip(sides[1:], data["comparisons"], strict=True)
    if any(is_far_from(each["ratio"], side.latency_ms / first.latency_ms) for side, each in pairs):
        found.append("The ratio is taken round by round, so drift moves it less than the medians.")
    if 0 < data["rounds"] < FEWEST_ROUNDS:
        found.append(f"A verdict needs {FEWEST_ROUNDS} rounds.")
    for side in sides:
        if origin := side.recording:
            found.append(
                f"{side.name} is run {origin.run} of a recording from {origin.created[:10]}. It "
                "was not interleaved, so the interval is widened for drift between runs."
            )
    for side in sides[1:]:
        if side.recording or first.recording:
            unlike = "; ".join(f"{k} {a} → {b}" for k, a, b in differences(first, side))
            found.append(
                f"From {first.name} to {side.name}, these differ: {unlike}."
                if unlike
                else f"{first.name} and {side.name} have the same environment and settings."
            )
    inputs = [settings_in_words(side.conditions)["input"] or "none" for side in sides]
    if len(set(inputs)) > 1:
        listed = " against ".join(dict.fromkeys(inputs))
        found.append(f"The inputs differ ({listed}), so the calls do different work.")
    for side in sides:
        conditions = side.conditions
        if conditions.settings.cudnn_benchmark and not conditions.is_on("cudnn_benchmark"):
            found.append(f"cudnn.benchmark has no effect on {conditions.device.id}.")
        if side.first_call_ms and not side.recording and compiles(conditions.settings.speedups):
            found.append(f"The first call of {side.name} found the compiler's cache warm.")
    found += paging_notes({side.name: side.paging for side in sides})
    own = [caveats(side.conditions) for side in sides]
    for side, remarks in zip(sides, own, strict=True):
        found += [r if all(r in other for other in own) else f"{side.name}: {r}" for r in remarks]
    return list(dict.fromkeys(found))


def differences(first: Measured, side: Measured) -> list[tuple[str, str, str]]:
    """In environment and settings: what, the first's, and the other's."""
    before, after = _facts(first), _facts(side)
    return [(key, text, after[key]) for key, text in before.items() if text != after[key]]


def _facts(side: Measured) -> dict[str, str]:
    conditions = side.conditions
    facts = {
        **to_plain(side.environment),
        "hardware": conditions.device.name,
        "model": conditions.model.name,
        "parameters": conditions.model.parameters,
        **settings_in_words(conditions),
        "threads": conditions.settings.threads,
        "synchronize": conditions.stopwatch_is_true,
        "empty_cache": conditions.is_on("empty_cache"),
        "read output": conditions.settings.read_output,
        "in process": conditions.in_process,
    }
    facts |= {key: bool(facts[key]) for key in ("cudnn.benchmark", "gradients", "feedback")}
    return {
        key: ("on" if value else "off") if isinstance(value, bool) else str(value or "none")
        for key, value in facts.items()
    }


_COLUMNS = (
    *("kind", "side", "name", "ratio", "low", "high", "verdict", "interleaved", "latency_ms"),
    *("p90_ms", "first_call_ms", "busy_ms", "peak_bytes", "parameters", "calls"),
    *("layer", "first_side_ms", "this_side_ms", "source", "input", "dtype", "device", "torch"),
)


def table(result: Result) -> list[list[Any]]:
    """A row for each side, then one for each layer of each side but the first."""
    data, sides, records = result.data, sides_of(result.data), []
    comparisons: list[Data] = [{}, *data["comparisons"]]
    for number, (side, comparison) in enumerate(zip(sides, comparisons, strict=True), 1):
        conditions = side.conditions
        records.append(
            {"kind": "side", "side": number, "p90_ms": p90_ms(side)}
            | data["sides"][number - 1]
            | comparison
            | {
                "parameters": conditions.model.parameters,
                "source": side.recording.path if side.recording else conditions.model.source,
                "input": describe_inputs(conditions.workload.inputs),
                "dtype": conditions.workload.dtype,
                "device": conditions.device.id,
                "torch": side.environment.torch,
            }
        )
    for number, (side, each) in enumerate(zip(sides[1:], data["comparisons"], strict=True), 2):
        records += [
            {"kind": "layer", "side": number, "name": side.name, "layer": row.name}
            | {"first_side_ms": row.first_ms, "this_side_ms": row.other_ms}
            for row in difference(sides[0], side, each["verdict"]).rows
        ]
    return [list(_COLUMNS), *([record.get(key) for key in _COLUMNS] for record in records)]


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["compare"].part("command")._format(result),
    table,
    lambda result: PROBES["compare"].part("blocks").blocks(result),
)
