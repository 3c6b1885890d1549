"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.compare import present as compare
from latencygui.probes.compare.layer_difference import difference
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.wording import duration

MOST_LAYERS = 15


def blocks(result: Result) -> Iterator[Block]:
    data, sides = result.data, compare.sides_of(result.data)
    yield from (Paragraph(compare.verdict_sentence(data, i)) for i in range(len(sides) - 1))
    yield Bars("Latency", [(s.name, 0, s.latency_ms or 0, duration(s.latency_ms)) for s in sides])
    yield Table(compare.side_by_side(data), figures=range(1, len(sides) + 1))
    for side, comparison in zip(sides[1:], data["comparisons"], strict=True):
        sentence, changes = difference(sides[0], side, comparison["verdict"])
        yield Paragraph(sentence)
        rows = [change.cells for change in changes[:MOST_LAYERS]]
        yield Table([["Layer", sides[0].name, side.name, "Change"], *rows], figures=(1, 2, 3))
    yield from asides(compare.notes(data))
