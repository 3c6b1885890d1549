"""Lays text out for a terminal."""

import textwrap
from collections.abc import Sequence

from latencygui.records.recording import Result
from latencygui.text.wording import caveats, describe_subject

WIDTH = 100


def heading(result: Result) -> list[str]:
    """Returns the lines that say what a probe measured, and what a reader must know of it."""
    conditions = result.conditions
    return [describe_subject(conditions), *wrapped(*caveats(conditions))] if conditions else []


def columns(cells: Sequence[Sequence[str]], left: Sequence[int]) -> list[str]:
    """Aligns a table. The columns listed in `left` go left, and the others right."""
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
    """Masks control characters, so that a file name cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
