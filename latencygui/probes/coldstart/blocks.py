"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.coldstart import present as coldstart
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Code, Paragraph, Table, asides
from latencygui.text.wording import duration


def blocks(result: Result) -> Iterator[Block]:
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
    yield from asides(data["notes"])
    yield from (
        Code("The best loader", e["snippet"]) for e in data["remedies"] if e["id"] == data["best"]
    )
