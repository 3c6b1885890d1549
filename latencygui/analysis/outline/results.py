"""What each kind of probe found, as a report's blocks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from latencygui.analysis import audit, coldstart, compare, layers, sweep, tune
from latencygui.analysis.compare_layers import difference
from latencygui.analysis.outline.blocks import Bars, Block, Code, Heading, Paragraph, Table
from latencygui.records.recording import Result
from latencygui.records.wording import (
    byte_size,
    describe_subject,
    duration,
    significant,
)

MOST_LAYERS = 15
# What a result from a file can raise while it is put into words.
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
UNREADABLE = "This result is damaged, or from a newer latencygui."


def result_blocks(result: Result) -> list[Block]:
    title, describe = _KINDS.get(result.kind, (result.kind, None))
    blocks: list[Block] = [Heading(title)]
    if conditions := result.conditions:
        blocks.append(Paragraph(f"{describe_subject(conditions)}.", is_aside=True))
    if result.outcome != "finished":
        blocks.append(Paragraph(f"{result.outcome}.", "Incomplete:"))
    if describe:
        with contextlib.suppress(*MALFORMED):
            return [*blocks, *describe(result)]
    return [*blocks, Paragraph(UNREADABLE)]


def _layers(result: Result) -> Iterator[Block]:
    data = result.data
    yield Paragraph(f"{layers.totals_sentence(data)} {layers.sum_sentence(data)}")
    longest = sorted(layers.all_rows(data), key=lambda row: -row["self_ms"])[:MOST_LAYERS]
    yield Bars(
        "The longest, by self time",
        [(f"{r['path']} {r['type']}", 0, r["self_ms"], duration(r["self_ms"])) for r in longest],
    )
    yield Paragraph(layers.first_call_sentence(data))
    yield Paragraph(layers.memory_sentence(data))
    parts = [[p.name, byte_size(p.value), p.meaning] for p in layers.memory_parts(data)]
    yield Table([["Memory", "Size", ""], *parts], figures=(1,))
    yield from _asides(data["notes"])


def _coldstart(result: Result) -> Iterator[Block]:
    data, bars, start = result.data, [], 0.0
    total = f"{duration(data['total_ms'])} from launch to first result"
    yield Paragraph(f"{total}, over {coldstart.processes(data)}. {coldstart.headline(data)}")
    for phase in data["phases"]:
        bars.append(
            (phase["id"], start, start := start + phase["ms"], duration(phase["ms"] or None))
        )
    yield Bars("Phase", bars)
    rows = [coldstart.REMEDY_TITLES, *map(coldstart.remedy_cells, data["remedies"])]
    yield Table(rows, figures=(1, 2))
    yield from _asides(data["notes"])
    yield from (
        Code("The best loader", e["snippet"]) for e in data["remedies"] if e["id"] == data["best"]
    )


def _compare(result: Result) -> Iterator[Block]:
    data, sides = result.data, compare.sides_of(result.data)
    yield from (Paragraph(compare.verdict_sentence(data, i)) for i in range(len(sides) - 1))
    yield Bars("Latency", [(s.name, 0, s.latency_ms or 0, duration(s.latency_ms)) for s in sides])
    yield Table(compare.side_by_side(data), figures=range(1, len(sides) + 1))
    for side, comparison in zip(sides[1:], data["comparisons"], strict=True):
        sentence, changes = difference(sides[0], side, comparison["verdict"])
        yield Paragraph(sentence)
        rows = [change.cells for change in changes[:MOST_LAYERS]]
        yield Table([["Layer", sides[0].name, side.name, "Change"], *rows], figures=(1, 2, 3))
    yield from _asides(compare.notes(data))


def _sweep(result: Result) -> Iterator[Block]:
    data = result.data
    titles = sweep.titles(data["over"])
    yield Paragraph(" ".join([sweep.headline(data), *sweep.details(data)]))
    rates = [(f"{point['value']:g}", point["items_per_s"]) for point in sweep.measured(data)]
    bars = [(value, 0, rate, f"{significant(rate)} items/s") for value, rate in rates]
    yield Bars(titles[0], bars)
    yield Table([titles, *sweep.rows(data)], figures=range(5))
    yield from _asides([*sweep.errors(data), *sweep.method(data)])


def _tune(result: Result) -> Iterator[Block]:
    data, candidates = result.data, tune.ranked(result.data)
    figure, sentence = tune.headline(data)
    yield Paragraph(sentence, figure)
    rows = [tune.TITLES, tune.original_cells(data), *(tune.cells(data, c) for c in candidates)]
    yield Table(rows, figures=range(1, 8))
    yield from (Paragraph(c["reason"], f"{c['id']}:", True) for c in candidates if c["reason"])
    yield from _asides(tune.notes(result))
    if best := tune.candidate(data, data["best"]):
        yield Code("The winner as code", best["code"])


def _audit(result: Result) -> Iterator[Block]:
    data = result.data
    yield Paragraph(audit.summary(result))
    for timer in data["timers"]:
        verdict = f"{audit.location(timer)}: {audit.VERDICTS[timer['verdict']]}."
        figures = f"Reads {audit.stopwatch(timer)}, true cost {duration(timer['true_ms'])}."
        yield Paragraph(f"{figures} {audit.explanation(timer, bool(data['devices']))}", verdict)
    yield from _asides(audit.notes(result))
    if data["diff"]:
        yield Code("The corrected lines", data["diff"])


def _asides(notes: list[str]) -> list[Block]:
    return [Paragraph(" ".join(notes), is_aside=True)] if notes else []


_KINDS: dict[str, tuple[str, Callable[[Result], Iterator[Block]]]] = {
    "layers": ("Layers", _layers),
    "coldstart": ("Cold start", _coldstart),
    "compare": ("Compare", _compare),
    "sweep": ("Sweep", _sweep),
    "tune": ("Tune", _tune),
    "audit": ("Audit", _audit),
}
