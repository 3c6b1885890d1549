"""Writes a recording as one HTML file, which runs no script and fetches nothing."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from latencygui.export.outline import outline
from latencygui.export.svg_plot import run_plot, token_plot
from latencygui.findings.run_report import RunReport
from latencygui.records.folders import resource
from latencygui.records.recording import Recording
from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import HTML
from latencygui.storage.privacy import shareable
from latencygui.text.blocks import (
    Bars,
    Block,
    Code,
    Figures,
    Heading,
    Paragraph,
    Source,
    Table,
    TokenPlot,
)

MOST_RUNS = 50
_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{body}
</body>
</html>
"""


def write_html(path: Path, recording: Recording, reports: Sequence[RunReport]) -> None:
    page = _PAGE.format(
        title=escape(shareable(recording.model.name) if recording.model else "latencygui"),
        style="".join(resource(name).read_text("utf-8") for name in ("page.css", "report.css")),
        body=render_blocks(outline(recording, reports, MOST_RUNS)),
    )
    with replacing(path, HTML) as draft:
        draft.write_text(page, "utf-8", "replace")


def render_blocks(blocks: list[Block]) -> str:
    """Returns HTML for report.css, without what is private."""
    return "\n".join(map(_render, shareable(blocks)))


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{escape(text)}</h{level}>"
        case Paragraph(text, lead, is_aside):
            bold = f"<b>{escape(lead)}</b> " if lead else ""
            return f'<p class="{"aside" if is_aside else ""}">{bold}{escape(text)}</p>'
        case Code(title, text):
            return f"<details><summary>{escape(title)}</summary><pre>{escape(text)}</pre></details>"
        case Figures(cards):
            template = "<div><b>{}</b><strong>{}</strong><small>{}</small></div>"
            inside = "".join(template.format(*map(escape, card)) for card in cards)
            return f'<div class="figures">{inside}</div>'
        case Table():
            return _table(block)
        case Bars():
            return _bars(block)
        case Source():
            return _source(block)
        case TokenPlot(summary, spans):
            return token_plot(summary, spans)
        case _:
            return run_plot(block.summary, block.rows)


def _table(table: Table) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        inside = "".join(
            f'<{tag} class="{"figure" if column in table.figures else ""}">{escape(cell)}</{tag}>'
            for column, cell in enumerate(cells)
        )
        return f"<tr>{inside}</tr>"

    rows = [line(row, "td" if index else "th") for index, row in enumerate(table.rows)]
    return f'<div class="wide"><table>{"".join(rows)}</table></div>' if len(rows) > 1 else ""


def _source(source: Source) -> str:
    titles = "".join(f'<th class="figure">{escape(title)}</th>' for title in source.titles)
    rows = [f"<tr>{titles}<th></th><th></th></tr>"]
    for line in source.lines:
        cells = [
            f'<td class="figure share" style="--share:{share:.1%}">{escape(figure)}</td>'
            for figure, share in zip(line.figures, line.shares, strict=True)
        ]
        figures = "".join(cells) or "<td></td>" * len(source.titles)
        number = f'<td class="figure aside">{escape(line.number)}</td>'
        rows.append(f'<tr>{figures}{number}<td class="code">{escape(line.text)}</td></tr>')
    return f'<div class="wide"><table class="source">{"".join(rows)}</table></div>'


def _bars(chart: Bars) -> str:
    percent = 100 / (max((end for _, _, end, _ in chart.bars), default=0) or 1)
    rows = (
        f'<tr><td>{escape(name)}</td><td class="figure">{escape(figure)}</td><td class="track">'
        f'<div style="margin-left:{start * percent:.2f}%;width:{(end - start) * percent:.2f}%">'
        "</div></td></tr>"
        for name, start, end, figure in chart.bars
    )
    return f'<table><tr><th colspan="3">{escape(chart.title)}</th></tr>{"".join(rows)}</table>'
