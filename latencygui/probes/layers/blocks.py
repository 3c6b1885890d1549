"""Puts the result into a report's blocks."""

from collections.abc import Iterator

from latencygui.probes.layers import present as layers
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.wording import byte_size, duration

MOST_LAYERS = 15


def blocks(result: Result) -> Iterator[Block]:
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
    yield from asides(data["notes"])
