"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.sweep import present as sweep
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.wording import significant


def blocks(result: Result) -> Iterator[Block]:
    data = result.data
    titles = sweep.titles(data["over"])
    yield Paragraph(" ".join([sweep.headline(data), *sweep.details(data)]))
    rates = [(f"{point['value']:g}", point["items_per_s"]) for point in sweep.measured(data)]
    bars = [(value, 0, rate, f"{significant(rate)} items/s") for value, rate in rates]
    yield Bars(titles[0], bars)
    yield Table([titles, *sweep.rows(data)], figures=range(5))
    yield from asides([*sweep.errors(data), *sweep.method(data)])
