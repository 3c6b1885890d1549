"""Writes a recording as HTML for a notebook's output: no script, and no style that reaches out."""

import functools
import re
from collections.abc import Sequence

from latencygui.export.html_report import render_blocks
from latencygui.export.outline import outline
from latencygui.findings.run_report import RunReport
from latencygui.probes.presenter import result_blocks
from latencygui.records.folders import resource
from latencygui.records.recording import Recording
from latencygui.text.blocks import Block, Heading, Paragraph

MOST_RUNS = 3
# The class stands twice, to outweigh the rules that a notebook has for its own tables.
_SCOPE = ".latencygui.latencygui"
# MathJax would take whatever stands between two dollar signs in a name for a formula.
_CLASSES = "latencygui tex2jax_ignore mathjax_ignore"


def notebook_html(recording: Recording, reports: Sequence[RunReport]) -> str:
    if recording.results and not reports:
        blocks = [block for result in recording.results for block in result_blocks(result)]
    else:
        blocks = outline(recording, reports, MOST_RUNS, is_brief=True)
    body = render_blocks(list(map(_without_heading, blocks)))
    return f'<div class="{_CLASSES}"><style>{_scoped_style()}</style>\n{body}</div>'


def _without_heading(block: Block) -> Block:
    """Keeps our headings out of the notebook's table of contents."""
    return Paragraph("", block.text) if isinstance(block, Heading) else block


@functools.cache
def _scoped_style() -> str:
    """Puts each selector inside ours. These two files hold plain rules only, with no @media."""
    style = "".join(resource(name).read_text("utf-8") for name in ("report.css", "notebook.css"))
    rules = re.findall(r"([^{}]+)(\{[^}]*\})", re.sub(r"/\*.*?\*/", "", style, flags=re.DOTALL))
    return "".join(
        ",".join(f"{_SCOPE} {each}".replace(":root", "") for each in selectors.split(","))
        + " ".join(body.split())
        for selectors, body in ((" ".join(names.split()), body) for names, body in rules)
    )
