"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.tune import present as tune
from latencygui.records.recording import Result
from latencygui.text.blocks import Block, Code, Paragraph, Table, asides


def blocks(result: Result) -> Iterator[Block]:
    data, candidates = result.data, tune.ranked(result.data)
    figure, sentence = tune.headline(data)
    yield Paragraph(sentence, figure)
    rows = [tune.TITLES, tune.original_cells(data), *(tune.cells(data, c) for c in candidates)]
    yield Table(rows, figures=range(1, 8))
    yield from (Paragraph(c["reason"], f"{c['id']}:", True) for c in candidates if c["reason"])
    yield from asides(tune.notes(result))
    if best := tune.candidate(data, data["best"]):
        yield Code("The winner as code", best["code"])
