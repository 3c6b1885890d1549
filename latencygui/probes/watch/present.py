"""Words a watch's result for the terminal, the tab, the CSV and the report."""

from collections.abc import Iterator
from pathlib import PurePath

from latencygui.probes.presenter import Presenter, Rows
from latencygui.probes.watch.annotated import annotated_lines
from latencygui.probes.watch.result import Loop, Statement, Watch, from_json
from latencygui.records.recording import Result
from latencygui.records.script import LineFinding
from latencygui.text.blocks import Block, Paragraph, Source, SourceLine, Table, asides
from latencygui.text.terminal import WIDTH, columns, wrapped
from latencygui.text.wording import duration

BAR_WIDTH = 10
SMALLEST_OPENED_SHARE = 0.02  # A function that takes less stays closed, where one cannot click.
LONGEST_GAP = 3  # lines with no figure
MOST_LINES, MOST_LOOPS = 60, 5
CSV_HEADER = "file line source parent count host_ms cost_ms p99_ms"


def place(where: Statement | Loop | LineFinding) -> str:
    return f"{PurePath(where.file).name}:{where.line}"


def headline(watch: Watch) -> str:
    name = watch.script if watch.is_module else PurePath(watch.script).name
    if (loop := watch.loop) is None:
        is_running = watch.ending == "running"
        return f"Nothing in {name} has repeated yet." if is_running else f"{name} made no pass."
    subject = {
        "loop": f"A pass of the loop at {place(loop)}",
        "function": f"A call of the function at {place(loop)}",
        "script": f"{name}, as one pass,",
    }[loop.kind]
    if not watch.pass_ms:
        took = duration(watch.pass_host_ms)
        return f"{subject} takes {took} by a host clock. Its true cost is unknown."
    text = f"{subject} takes {duration(watch.pass_ms)}"
    parents = {each.parent for each in watch.statements}
    if not (leaves := [each for i, each in enumerate(watch.statements) if i not in parents]):
        return f"{text}."
    costliest = max(leaves, key=lambda each: each.cost_ms or 0)
    blamed = max(leaves, key=lambda each: each.host_ms)
    text += f", and {place(costliest)} costs {(costliest.cost_ms or 0) / watch.pass_ms:.0%} of it."
    if blamed is not costliest and blamed.host_ms > 2 * (blamed.cost_ms or 0):
        text += f" A host clock blames {place(blamed)} instead."
    return text


def details(watch: Watch) -> str:
    """Says how many passes the figures rest on, and how many miss the budget."""
    if watch.loop is None or watch.loop.kind == "script":
        return ""
    text = f"Figures are means of {watch.steady_passes:,} steady passes, of {watch.loop.passes:,}."
    if (budget := watch.budget) and budget.missed is not None:
        share = f"{budget.missed:.1%}" if 0 < budget.missed < 0.1 else f"{budget.missed:.0%}"
        text += f" {share} miss the {duration(budget.ms)} that {budget.fps:g} fps allows."
    return text


def notes(result: Result[Watch]) -> list[str]:
    watch, found = result.data, list(result.data.notes)
    if watch.ending == "stopped":
        found.append("The script was interrupted, as by Ctrl-C.")
    elif watch.ending == "running" and result.outcome != "measuring":
        found.append("The watch was cut short, so its last second may be missing.")
    return found


def source_lines(watch: Watch) -> list[SourceLine]:
    """Returns the annotated source. If it is long, called functions show only their main lines."""
    lines = list(_source_lines(watch, is_brief=False))
    return lines if len(lines) <= MOST_LINES else list(_source_lines(watch, is_brief=True))


def _source_lines(watch: Watch, is_brief: bool) -> Iterator[SourceLine]:
    whole_ms = max(watch.pass_ms or 0, watch.pass_host_ms or 0, 1e-9)
    closed_below, gap = None, 0
    files = [watch.loop.file if watch.loop else ""]  # of the line, and of those that call it
    for each in annotated_lines(watch):
        if closed_below is not None and each.depth > closed_below:
            continue
        text, is_heading = f"{'│ ' * each.depth}{each.text}", each.is_first and each.depth > 0
        if is_heading:
            files[each.depth :] = [each.file]
            text += "" if each.file == files[-2] else f"  # {PurePath(each.file).name}"
        is_optional = is_brief and each.depth > 0 and not is_heading
        if each.statement is None:
            gap = 0 if is_heading else gap + 1
            if gap <= LONGEST_GAP and not is_optional:
                yield SourceLine(str(each.line), text)
            continue
        own, gap = watch.statements[each.statement], 0
        shares = ((own.cost_ms or 0) / whole_ms, own.host_ms / whole_ms)
        is_small = max(shares) < SMALLEST_OPENED_SHARE
        closed_below = each.depth if is_small else None
        if not (is_small and is_optional):
            figures = (duration(own.cost_ms), duration(own.host_ms))
            yield SourceLine(str(each.line), text, figures, shares)


def _other_loops(watch: Watch) -> list[list[str]]:
    own = watch.loop and (watch.loop.file, watch.loop.line, watch.loop.kind)
    others = [each for each in watch.loops if (each.file, each.line, each.kind) != own]
    return [
        [place(each), f"{each.passes:,}", duration(each.total_ms), each.source[:60]]
        for each in others[:MOST_LOOPS]
    ]


def terminal(result: Result[Watch]) -> str:
    watch = result.data
    lines = wrapped(headline(watch), details(watch))
    cells = [["True cost", "", "Host clock", "Line", ""]]
    for each in source_lines(watch):
        cost, host = each.figures or ("", "")
        bar = "#" * round(BAR_WIDTH * each.shares[0]) if each.shares else ""
        cells.append([cost, bar, host, each.number, each.text.replace("│", "|")])
    if len(cells) > 1:
        table = columns(cells, left=(1, 4))
        lines += ["", *(line if len(line) <= WIDTH else f"{line[: WIDTH - 1]}…" for line in table)]
    for finding in watch.findings:
        lines += ["", *wrapped(f"{place(finding)}: {finding.title} ({finding.id}). {finding.text}")]
    if others := _other_loops(watch):
        lines += ["", *columns([["For --loop", "Passes", "In all", ""], *others], left=(0, 3))]
    if remarks := notes(result):
        lines += ["", *wrapped(*remarks)]
    return "\n".join(lines)


def table(result: Result[Watch]) -> Rows:
    names = CSV_HEADER.split()
    return [names, *([getattr(each, name) for name in names] for each in result.data.statements)]


def blocks(result: Result[Watch]) -> Iterator[Block]:
    watch = result.data
    yield Paragraph(f"{headline(watch)} {details(watch)}".strip())
    if lines := source_lines(watch):
        yield Source(("True cost", "Host clock"), lines)
    for finding in watch.findings:
        yield Paragraph(finding.text, f"{place(finding)}: {finding.title}.")
    if others := _other_loops(watch):
        yield Table([["Other loops", "Passes", "In all", ""], *others], figures=(1, 2))
    yield from asides(notes(result))


PRESENTER = Presenter(from_json, terminal, table, blocks)
