"""Words a comparison of scripts for the terminal, the tab, the CSV and the report."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from latencygui.probes.compare.layer_difference import signed
from latencygui.probes.compare.result import CompareResult, Comparison, SideResult
from latencygui.probes.compare.scripts.changes import MOST, SMALLEST_MS, smallest_change_ms
from latencygui.probes.compare.scripts.loops import loop_place, unchosen_twin
from latencygui.probes.compare.scripts.result import LineChange, file_name
from latencygui.records.plain import Json
from latencygui.stats.steady import FEWEST_FOR_INTERVAL
from latencygui.text.blocks import Block, Paragraph, Table, asides
from latencygui.text.terminal import WIDTH, columns, wrapped
from latencygui.text.wording import UNKNOWN, count, describe_settings, duration, significant

MOST_ROWS = 40
LONGEST_QUOTE = 60
LARGE_SHARE = 0.25  # of a pass; such a difference is placed even if it may be noise
CSV_COLUMNS = (
    *("file", "line", "statement", "count", "first_file", "first_line", "first_statement"),
    *("first_count", "part", "edit", "parent"),
)
FIGURES = (0, 1, 2)  # the columns of `Row.cells` that are aligned right


class Row(NamedTuple):
    change: LineChange
    depth: int
    is_accounting: bool

    def cells(self, indent: str = "│ ") -> list[str]:
        """Returns both costs, their difference if it is clear, the place, the edit and the code."""
        own = self.change
        first = duration(own.first_ms) if own.first_source or own.first_ms else UNKNOWN
        this = duration(own.this_ms) if own.source else UNKNOWN
        change = "" if own.verdict == "inconclusive" else signed(own.change_ms)
        edit = {"same": "", "only-first": "gone", "only-this": "new"}.get(own.edit, own.edit)
        return [first, this, change, _place(own), edit, indent * self.depth + _code(own)]


def titles(first: str, other: str) -> list[str]:
    return [first, other, "Change", "Line", "", "Statement"]


def _place(change: LineChange) -> str:
    return f"{file_name(change.file or change.first_file or '')}:{change.line or change.first_line}"


def _code(change: LineChange) -> str:
    source = change.source or change.first_source or ""
    if change.part == "fetch":
        return f"{source} ({'its test' if source.startswith('while') else 'its next item'})"
    return f"{source} (the toggle's)" if change.part == "empty_cache" else source


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def all_rows(comparison: Comparison) -> list[Row]:
    rows: list[Row] = []
    for index, change in enumerate(comparison.lines):
        depth = 0 if change.parent is None else rows[change.parent].depth + 1
        rows.append(Row(change, depth, index == comparison.accounting_line))
    return rows


def notable_rows(comparison: Comparison, most: int = MOST_ROWS) -> list[Row]:
    """Returns the lines that changed, were edited or cost much, with the lines that call them."""
    lines = comparison.lines
    tops = [each for each in lines if each.parent is None]
    least_ms = smallest_change_ms(sum(e.first_ms for e in tops), sum(e.this_ms for e in tops))

    def rank(index: int) -> tuple[bool, float, bool, bool, float]:
        own = lines[index]
        ms = max(own.first_ms, own.this_ms)
        clear_ms = 0.0 if own.verdict == "inconclusive" else abs(own.change_ms)
        is_edit = own.edit != "same" and (own.parent is None or lines[own.parent].edit != own.edit)
        return index == comparison.accounting_line, clear_ms, ms >= least_ms, is_edit, ms

    shown: set[int] = set()
    for best in sorted(range(len(lines)), key=rank, reverse=True):
        index: int | None = best if any(rank(best)[:-1]) and len(shown) < most else None
        while index is not None and index not in shown:
            shown.add(index)
            index = lines[index].parent
    return [row for index, row in enumerate(all_rows(comparison)) if index in shown]


def legend(hidden: int) -> str:
    text = "A figure includes the lines under it. A change is given only if it is beyond the noise."
    return (
        f"{text} Not shown: {count(hidden, 'smaller line')}; the CSV has all." if hidden else text
    )


def line_sentence(first: SideResult, side: SideResult, comparison: Comparison) -> str:
    """Says which line accounts for the change."""
    if comparison.is_other_loop:
        return other_loops_text(first, side)
    if not (lines := comparison.lines):
        return "The lines cannot be compared, since one of these runs kept none."
    total_ms = side.latency_ms - first.latency_ms
    is_clear = comparison.verdict in ("faster", "slower")
    if comparison.accounting_line is None:
        return _no_line_sentence(lines, total_ms, is_clear)
    own = lines[comparison.accounting_line]
    subject, share = _subject(own, lines), own.change_ms / total_ms if total_ms else 0.0
    figures = f"goes from {duration(own.first_ms)} to {duration(own.this_ms)}"
    if not (own.first_ms and own.this_ms):
        figures = f"{'adds' if own.this_ms else 'saves'} {duration(abs(own.change_ms))}"
    if own.count and own.first_count and abs(own.count / own.first_count - 1) > 0.2:
        runs = (significant(each, 2).removesuffix(".0") for each in (own.first_count, own.count))
        figures += " and from {} to {} runs".format(*runs)
    whole = f"the pass changes by {signed(total_ms)}"
    if not is_clear:
        return f"{subject} {figures}, though {whole}, which is within its noise."
    if share > 1 / MOST:
        return f"{subject} {figures}, but other lines go the other way, so {whole}."
    amount = "the change" if share > 0.9 else f"{share:.0%} of the change"
    return f"{subject} accounts for {amount}: it {figures}, and {whole}."


def _no_line_sentence(lines: Sequence[LineChange], total_ms: float, is_clear: bool) -> str:
    tops = [each for each in lines if each.parent is None]
    largest = max(tops, key=lambda each: each.change_ms * total_ms)
    least_ms = max(SMALLEST_MS, MOST * abs(total_ms), LARGE_SHARE * sum(e.first_ms for e in tops))
    if abs(largest.change_ms) > least_ms:
        return (
            f"Most of the difference, {signed(largest.change_ms)}, is at {_place(largest)}, but "
            "that is within the line's noise."
        )
    if is_clear:
        return "No one line accounts for the change: it is spread over many."
    return "No line changed beyond its noise."


def _subject(own: LineChange, lines: Sequence[LineChange]) -> str:
    facts = {
        "same": "",
        "moved": f", moved from line {own.first_line}",
        "edited": f", was `{_cut(own.first_source or '', LONGEST_QUOTE)}`",
        "only-first": ", gone from the pass",
        "only-this": ", new in the pass",
    }[own.edit]
    if own.parent is not None and _place(lines[own.parent]) != _place(own):
        facts += f", under {_place(lines[own.parent])}"
    code = _cut(own.source or own.first_source or "", LONGEST_QUOTE)
    part = _code(own).removeprefix(own.source or own.first_source or "").strip(" ()")
    return f"{_place(own)} (`{code}`{f', {part}' if part else ''}{facts})"


def other_loops_text(first: SideResult, side: SideResult) -> str:
    assert first.script and side.script
    own, other = (
        "the whole script" if loop.kind == "script" else f"the {loop.kind} at {loop_place(loop)}"
        for loop in (first.script.loop, side.script.loop)
    )
    cure = "Watch both again with the same --loop."
    for wanted, wrong in ((side, first), (first, side)):
        assert wanted.script and wrong.script
        if twin := unchosen_twin(wanted.script, wrong.script):
            cure = f"Record {wrong.name} again with --loop {loop_place(twin)}."
    return f"The passes differ: {own} in {first.name}, and {other} in {side.name}. {cure}"


def why_no_model(side: SideResult) -> str:
    assert side.script
    calls = (f"{each.file}:{each.line}" for each in side.script.lines[::-1] if each.calls_model)
    return (
        f"{side.source} holds passes of a script, which cannot be set against calls of a model. "
        "Give a recording from `latencygui watch --save` for every side, or name the script's "
        f"model as {next(calls, 'SCRIPT.py:LINE')}."
    )


def loop_text(side: SideResult) -> str:
    return loop_place(side.script.loop) if side.script else UNKNOWN


def median_ms(side: SideResult) -> float | None:
    return statistics.median(side.samples_ms) if side.samples_ms else None


def notes(data: CompareResult) -> Iterator[str]:
    first = data.sides[0]
    if not first.script:
        return
    yield "The ratio is of mean passes. They were not interleaved, so it allows for drift."
    for side in data.sides:
        yield from _side_notes(side)
    for side, comparison in data.later_sides:
        before_ms, after_ms = (median_ms(each) or each.latency_ms for each in (first, side))
        is_clear = comparison.verdict in ("faster", "slower")
        if is_clear and math.log(after_ms / before_ms, comparison.ratio) < 1 - MOST:
            usual_ms = after_ms - before_ms
            yield (
                f"The median pass of {side.name} changes by only {signed(usual_ms)}, so most of "
                "the difference lies in a minority of passes."
            )


def _side_notes(side: SideResult) -> Iterator[str]:
    script, origin = side.script, side.recording
    assert script and origin
    which = f"run {origin.run} of {script.runs} ({describe_settings(side.conditions)}), "
    yield f"{side.name} is {which if script.runs > 1 else ''}from {origin.created[:10]}."
    if script.ending == "failed":
        yield f"The script of {side.name} failed. Its whole passes until then are compared."
    if side.calls < FEWEST_FOR_INTERVAL or script.has_inspected:
        passes = "one pass" if side.calls == 1 else f"{side.calls} passes"
        slowed = ", slowed by the watch's closer look" if script.has_inspected else ""
        yield f"The figures of {side.name} rest on only {passes}{slowed}."


def terminal_lines(first: SideResult, side: SideResult, comparison: Comparison) -> list[str]:
    lines = wrapped(line_sentence(first, side, comparison))
    if rows := notable_rows(comparison):
        names = (name if len(name) <= 20 else f"…{name[-19:]}" for name in (first.name, side.name))
        table = columns([titles(*names), *(row.cells("| ") for row in rows)], left=(3, 4, 5))
        lines += ["", *(_cut(each, WIDTH) for each in table)]
        lines += wrapped(legend(len(comparison.lines) - len(rows)))
    return lines


def blocks(first: SideResult, side: SideResult, comparison: Comparison) -> Iterator[Block]:
    yield Paragraph(line_sentence(first, side, comparison), f"{side.name}:")
    if rows := notable_rows(comparison):
        yield Table([titles(first.name, side.name), *(row.cells() for row in rows)], FIGURES)
        yield from asides([legend(len(comparison.lines) - len(rows))])


def csv_record(change: LineChange) -> Json:
    renamed = {
        "source": "statement",
        "first_source": "first_statement",
        "first_ms": "first_side_ms",
        "this_ms": "this_side_ms",
    }
    return {renamed.get(key, key): value for key, value in vars(change).items()}
