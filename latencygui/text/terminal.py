"""Lays text out for a terminal."""

import textwrap
from collections.abc import Sequence

from latencygui.records.recording import Result
from latencygui.text.wording import (
    caveats,
    describe_subject,
)

WIDTH = 100


def heading(result: Result) -> list[str]:
    """What a probe measured, and what a reader must know of it."""
    conditions = result.conditions
    return [describe_subject(conditions), *wrapped(*caveats(conditions))] if conditions else []


def columns(cells: Sequence[Sequence[str]], left: Sequence[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[index]) if index in left else cell.rjust(widths[index])
            for index, cell in enumerate(line)
        ).rstrip()
        for line in cells
    ]


def wrapped(*paragraphs: str) -> list[str]:
    return [
        line
        for paragraph in paragraphs
        for line in textwrap.wrap(paragraph, WIDTH, break_on_hyphens=False)
    ]


def printable(text: str) -> str:
    """A file name must not be able to drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
