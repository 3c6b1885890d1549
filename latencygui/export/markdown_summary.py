"""Writes a recording as Markdown for a bug report: figures and findings, but no plots or code."""

import re
from collections.abc import Sequence

from latencygui.export.outline import outline
from latencygui.findings.run_report import RunReport
from latencygui.records.recording import Recording
from latencygui.storage.privacy import shareable
from latencygui.text.blocks import Bars, Block, Figures, Heading, Paragraph, Source, Table

MOST_RUNS = 5
# An underscore inside a word, as in empty_cache, means nothing to Markdown.
_MARKUP = re.compile(r"[\\`*\[\]<>|#~&$@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")


def format_markdown(recording: Recording, reports: Sequence[RunReport]) -> str:
    parts = map(_render, shareable(outline(recording, reports, MOST_RUNS)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * (level + 1)} {_escaped(text)}"
        case Paragraph(text, lead):
            return f"**{_escaped(lead)}** {_escaped(text)}".rstrip() if lead else _escaped(text)
        case Figures(cards):
            lines = (f"- {name}: **{figure}** ({_escaped(note)})" for name, figure, note in cards)
            return "\n".join(line.removesuffix(" ()") for line in lines)
        case Bars(title, bars):
            return _render(Table([(title, ""), *((bar[0], bar[3]) for bar in bars)], (1,)))
        case Source(titles, source):
            timed = [(each.number, *each.figures) for each in source if each.figures]
            return _render(Table([("Line", *titles), *timed], range(len(titles) + 1)))
        case Table(rows, figures) if len(rows) > 1:
            rule = ["--:" if column in figures else "---" for column in range(len(rows[0]))]
            cells = [[_escaped(cell) for cell in row] for row in rows]
            return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))
    return ""


def _escaped(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        is_harmless = found[0] in ".)" and not line[: found.start()].isdigit()  # It starts no list.
        return found[0] if is_harmless else f"\\{found[0]}"

    line = " ".join(text.split())
    return _MARKUP.sub(escape, line)
