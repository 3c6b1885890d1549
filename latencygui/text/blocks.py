"""Defines the parts of a report. All their text is plain, so whoever renders it escapes it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from latencygui.records.samples import Rows
from latencygui.stats.summary import Summary


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # in bold, before it
    is_aside: bool = False


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]  # the header first
    figures: Collection[int] = ()  # the columns to align right


@dataclass(frozen=True)
class Code:
    title: str
    text: str


@dataclass(frozen=True)
class Figures:
    cards: Sequence[tuple[str, str, str]]  # name, figure, note


@dataclass(frozen=True)
class Bars:
    title: str
    bars: Sequence[tuple[str, float, float, str]]  # name, start, end, figure


@dataclass(frozen=True)
class SourceLine:
    number: str
    text: str
    figures: tuple[str, ...] = ()  # one for each of the source's titles, or none
    shares: tuple[float, ...] = ()  # the length of each figure's bar, from 0 to 1


@dataclass(frozen=True)
class Source:
    titles: Sequence[str]
    lines: Sequence[SourceLine]


@dataclass(frozen=True)
class RunPlot:
    summary: Summary
    rows: Rows


@dataclass(frozen=True)
class TokenPlot:
    summary: Summary
    spans: Rows


Block = Heading | Paragraph | Table | Code | Figures | Bars | Source | RunPlot | TokenPlot


def asides(notes: Sequence[str]) -> list[Block]:
    return [Paragraph(" ".join(notes), is_aside=True)] if notes else []
