"""Turns a stored result of any probe into its typed form, and that into words and tables."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from latencygui.probes import PROBES
from latencygui.records.errors import Failure
from latencygui.records.plain import Json
from latencygui.records.recording import Result
from latencygui.text.blocks import Block, Heading, Paragraph
from latencygui.text.wording import describe_subject

T = TypeVar("T")
Rows = Sequence[Sequence[Any]]  # the header first

UNREADABLE = "This result is damaged, or from a newer latencygui."
# What a result from a file can raise while it is read or put into words.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)


@dataclass(frozen=True)
class Presenter(Generic[T]):
    """Reads and words one probe's results. Its `present` module has one, called `PRESENTER`."""

    from_json: Callable[[Json], T]
    terminal: Callable[[Result[T]], str]
    table: Callable[[Result[T]], Rows]  # for CSV
    blocks: Callable[[Result[T]], Iterable[Block]]  # for HTML and Markdown


def typed_result(stored: Result[Json]) -> Result[Any]:
    return replace(stored, data=_presenter(stored).from_json(stored.data))


def result_text(stored: Result[Json]) -> str:
    warning = "" if stored.outcome == "finished" else f"Incomplete: {stored.outcome}.\n"
    with contextlib.suppress(*_MALFORMED):
        return warning + _presenter(stored).terminal(typed_result(stored))
    return f"{stored.kind}: {UNREADABLE}"


def result_table(stored: Result[Json]) -> Rows:
    with contextlib.suppress(*_MALFORMED):
        return _presenter(stored).table(typed_result(stored))
    raise Failure("unreadable", f"No CSV was written. {stored.kind}: {UNREADABLE}")


def result_blocks(stored: Result[Json]) -> list[Block]:
    probe = PROBES.get(stored.kind)
    blocks: list[Block] = [Heading(probe.title if probe else stored.kind)]
    if conditions := stored.conditions:
        blocks.append(Paragraph(f"{describe_subject(conditions)}.", is_aside=True))
    if stored.outcome != "finished":
        blocks.append(Paragraph(f"{stored.outcome}.", "Incomplete:"))
    with contextlib.suppress(*_MALFORMED):
        return [*blocks, *_presenter(stored).blocks(typed_result(stored))]
    return [*blocks, Paragraph(UNREADABLE)]


def _presenter(stored: Result[Json]) -> Presenter[Any]:
    return PROBES[stored.kind].part("present").PRESENTER
