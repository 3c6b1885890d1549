"""Words a result of Compare for the terminal, the tab, the CSV and the report."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from latencygui.probes.compare.layer_difference import layer_difference
from latencygui.probes.compare.notes import notes
from latencygui.probes.compare.outputs import output_cell, output_sentences
from latencygui.probes.compare.result import (
    CompareResult,
    Comparison,
    SideResult,
)
from latencygui.probes.compare.scripts import wording as scripts
from latencygui.probes.presenter import Presenter, Rows
from latencygui.records.plain import Json, from_plain
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.probe_tokens import TOKEN_COLUMNS, token_cells, token_record
from latencygui.text.terminal import columns, wrapped
from latencygui.text.wording import UNKNOWN, byte_size, count, describe_inputs, duration

FEWEST_FOR_P90 = 100
MOST_TERMINAL_LAYERS, MOST_REPORT_LAYERS = 8, 15
_OUTPUT_COLUMNS = ("outputs", "output_error", "reasons")
_VERDICTS = {
    "faster": "{side} is faster than {first}",
    "slower": "{side} is slower than {first}",
    "same": "{side} is the same as {first}, within 1%",
    "inconclusive": "{side} against {first} is inconclusive",
}


def ratio_text(ratio: float) -> str:
    """Writes a ratio with three decimals near 1, where the verdict turns on them."""
    return f"{ratio:.{max(0, 3 - math.floor(math.log10(ratio) + 0.5))}f}"


def interval_text(comparison: Comparison) -> str:
    return f"{ratio_text(comparison.low)} to {ratio_text(comparison.high)}"


def verdict_sentences(data: CompareResult) -> list[str]:
    subject = "a pass" if data.sides[0].script else "it"
    return [
        f"{each.name} and {data.sides[0].name} time different loops, so there is no verdict."
        if each.is_other_loop
        else _VERDICTS[each.verdict].format(side=each.name, first=data.sides[0].name)
        + f": {subject} takes {ratio_text(each.ratio)} times as long (95%: {interval_text(each)})."
        for each in data.comparisons
    ]


def reason_sentences(comparisons: Sequence[Comparison]) -> list[str]:
    reasons = (reason for each in comparisons for reason in each.reasons)
    return list({r.name: f"Why {r.name} is not faster: {r.text}" for r in reasons}.values())


def explanations(data: CompareResult) -> list[str]:
    return [*output_sentences(data), *reason_sentences(data.comparisons)]


def answer(data: CompareResult) -> str:
    """Returns the verdict on the best of the later sides."""
    lead = "Best of the others: " if len(data.comparisons) > 1 else ""
    return lead + verdict_sentences(data)[data.best]


def budget_sentences(data: CompareResult, percent: float) -> list[str]:
    broken, sentences = data.over_budget(percent), []
    for side, each in data.later_sides:
        text = (
            f"{each.name} {'breaks' if each in broken else 'is within'} the budget of {percent:g}%"
        )
        if each.straddles(percent):
            text += (
                f" by its estimate, {ratio_text(each.ratio)} times as long. The interval, "
                f"{interval_text(each)}, could not decide"
            )
        elif each in broken:
            text += f": it is at least {each.low - 1:.1%} slower"
        sentences.append(f"{text}.")
        if side.script and each in broken:
            sentences.append(scripts.line_sentence(data.sides[0], side, each))
    return sentences


def side_by_side(data: CompareResult) -> list[list[str]]:
    """Returns a header of names, then a row for each figure that any side has."""

    def row(label: str, cell: Callable[[SideResult], str]) -> list[str]:
        return [label, *map(cell, data.sides)]

    is_script = bool(data.sides[0].script)
    rows = [
        row("Pass, mean" if is_script else "Latency, median", lambda s: duration(s.latency_ms)),
        ["Ratio", "1", *(ratio_text(each.ratio) for each in data.comparisons)],
        ["95% interval", "", *map(interval_text, data.comparisons)],
        ["Verdict", "", *(each.verdict for each in data.comparisons)],
    ]
    of_scripts = [
        row("Pass, median", lambda side: duration(scripts.median_ms(side))),
        row("Slow passes, p90", lambda side: duration(_p90_ms(side))),
        row("Loop", scripts.loop_text),
        row("Device", _device_text),
        row("Steady passes", lambda side: f"{side.calls:,}"),
    ]
    tokens = [token_cells(side.generation) for side in data.sides]
    outputs = [output_cell(each.outputs) for each in data.comparisons]
    of_models = [
        *([["Output difference", "", *outputs]] if set(outputs) != {UNKNOWN} else []),
        *([title, *(cells[title] for cells in tokens)] for title in tokens[0]),
        row("Slow calls, p90", lambda side: duration(_p90_ms(side))),
        row("First call", lambda side: duration(side.first_call_ms)),
        row("GPU busy", lambda side: duration(side.busy_ms)),
        row("Peak of tensors", lambda side: byte_size(side.peak_bytes)),
        row("Parameters", lambda side: f"{side.conditions.model.parameters:,}"),
        row("Input", _input_text),
        row("Device", _device_text),
        row("Calls", lambda side: f"{side.calls:,}{' (recorded)' if side.recording else ''}"),
    ]
    rows += of_scripts if is_script else of_models
    return [row("", lambda side: side.name), *(r for r in rows if set(r[1:]) != {UNKNOWN})]


def _p90_ms(side: SideResult) -> float | None:
    samples = side.samples_ms
    return samples[round(0.9 * (len(samples) - 1))] if len(samples) >= FEWEST_FOR_P90 else None


def _input_text(side: SideResult) -> str:
    """Leaves out the names of several inputs, which would push the next side out of sight."""
    inputs = side.conditions.workload.inputs
    shown = [replace(each, name=None) for each in inputs] if len(inputs) > 1 else inputs
    return describe_inputs(shown) or "none"


def _device_text(side: SideResult) -> str:
    device, threads = side.conditions.device, side.conditions.settings.threads
    if device.kind.startswith("cpu") and threads:
        return f"{device.id}, {count(threads, 'thread')}"
    return device.id


def _has_details(data: CompareResult) -> bool:
    if all(side.profile for side in data.sides):
        return True
    return any(side.profile or side.first_call_ms for side in data.sides if not side.recording)


def _terminal(result: Result[CompareResult]) -> str:
    data, first = result.data, result.data.sides[0]
    lines = wrapped(*verdict_sentences(data), *explanations(data))
    for side, comparison in data.later_sides if first.script else ():
        lines += ["", *scripts.terminal_lines(first, side, comparison)]
    lines += ["", *columns(side_by_side(data), (0,)), "", *wrapped(*notes(data))]
    if not _has_details(data):
        return "\n".join(lines)
    said = set()
    for side, comparison in data.later_sides:
        sentence, changes = layer_difference(first, side, comparison.verdict)
        if changes or sentence not in said:
            lines += ["", *wrapped(sentence)]
        said.add(sentence)
        if cells := [change.cells for change in changes[:MOST_TERMINAL_LAYERS]]:
            lines += columns([["", first.name, side.name, "Change"], *cells], (0,))
        if hidden := len(changes) - len(cells):
            lines.append(f"Not shown: {count(hidden, 'smaller change')}. --csv has all.")
    return "\n".join(lines)


def _table(result: Result[CompareResult]) -> Rows:
    """Returns a row for each side, then one for each layer or line of each later side."""
    data, first = result.data, result.data.sides[0]
    records: list[Json] = [
        {
            "kind": "side",
            "side": number,
            "name": side.name,
            "ratio": comparison and comparison.ratio,
            "low": comparison and comparison.low,
            "high": comparison and comparison.high,
            "verdict": comparison and comparison.verdict,
            "interleaved": comparison and comparison.interleaved,
            "latency_ms": side.latency_ms,
            "p90_ms": _p90_ms(side),
            "first_call_ms": side.first_call_ms,
            "busy_ms": side.busy_ms,
            "peak_bytes": side.peak_bytes,
            "parameters": None if side.script else side.conditions.model.parameters,
            "calls": side.calls,
            "layer": None,
            "first_side_ms": None,
            "this_side_ms": None,
            "source": side.source,
            "input": describe_inputs(side.conditions.workload.inputs),
            "dtype": None if side.script else side.conditions.workload.dtype,
            "device": side.conditions.device.id,
            "torch": side.environment.torch,
            **token_record(side.generation),
            **_output_record(comparison),
        }
        for number, (side, comparison) in enumerate([(first, None), *data.later_sides], 1)
    ]
    for number, (side, comparison) in enumerate(data.later_sides, 2):
        for change in layer_difference(first, side, comparison.verdict).rows:
            which = {"kind": "layer", "side": number, "name": side.name, "layer": change.name}
            records.append(
                which | {"first_side_ms": change.first_ms, "this_side_ms": change.other_ms}
            )
        for line in comparison.lines:
            which = {"kind": "line", "side": number, "name": side.name}
            records.append(which | scripts.csv_record(line))
    header = [key for key in records[0] if key not in (*TOKEN_COLUMNS, *_OUTPUT_COLUMNS)]
    header += scripts.CSV_COLUMNS if first.script else ()
    header += TOKEN_COLUMNS if any(side.generation for side in data.sides) else ()
    header += () if first.script else _OUTPUT_COLUMNS
    return [header, *([record.get(key) for key in header] for record in records)]


def _output_record(comparison: Comparison | None) -> Json:
    if not (comparison and (found := comparison.outputs)):
        return {}
    reasons = " ".join(each.id for each in comparison.reasons)
    return dict(zip(_OUTPUT_COLUMNS, (found.verdict, found.error, reasons), strict=True))


def _blocks(result: Result[CompareResult]) -> Iterator[Block]:
    data, sides = result.data, result.data.sides
    yield from (Paragraph("", sentence) for sentence in verdict_sentences(data))
    yield from map(Paragraph, explanations(data))
    title = "Mean pass" if sides[0].script else "Latency"
    yield Bars(title, [(s.name, 0, s.latency_ms, duration(s.latency_ms)) for s in sides])
    yield Table(side_by_side(data), figures=range(1, len(sides) + 1))
    for side, comparison in data.later_sides:
        if side.script:
            yield from scripts.blocks(sides[0], side, comparison)
            continue
        if not _has_details(data):
            continue
        sentence, changes = layer_difference(sides[0], side, comparison.verdict)
        yield Paragraph(sentence)
        cells = [change.cells for change in changes[:MOST_REPORT_LAYERS]]
        yield Table([["Layer", sides[0].name, side.name, "Change"], *cells], figures=(1, 2, 3))
    yield from asides(notes(data))


PRESENTER = Presenter(functools.partial(from_plain, CompareResult), _terminal, _table, _blocks)
