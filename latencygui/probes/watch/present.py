"""Words a watch's result for the terminal, the tab, the CSV and the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from latencygui.probes.presenter import Presenter, Rows
from latencygui.probes.watch.annotated import AnnotatedLine, annotated_lines
from latencygui.probes.watch.main_lines import SMALLEST_SHARE, main_lines
from latencygui.probes.watch.own_time import with_own_times
from latencygui.probes.watch.result import Generation, Loop, Statement, Watch, from_json
from latencygui.records.observations import Observations
from latencygui.records.recording import Result
from latencygui.records.script import LineFinding
from latencygui.text.blocks import Block, Paragraph, Source, SourceLine, Table, asides
from latencygui.text.terminal import WIDTH, columns, wrapped
from latencygui.text.tokens import token_figures
from latencygui.text.wording import count, duration

BAR_WIDTH = 10
LONGEST_GAP = 3  # lines with no figure
MOST_LINES, MOST_LOOPS = 60, 5
LONGEST_HEADING = 40
CSV_HEADER = "file line source parent count host_ms cost_ms p99_ms"

_Line = tuple[str, int, bool]  # a file, a line, and whether it is the one that the toggle adds


def place(where: Statement | Loop | LineFinding | Generation) -> str:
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
    costs_ms, hosts_ms = _own_times_by_line(watch)
    names = {
        _line(each): "empty_cache()" if each.part == "empty_cache" else place(each)
        for each in watch.statements
    }
    if not names:
        return f"{text}."
    costliest, blamed = (max(each, key=each.__getitem__) for each in (costs_ms, hosts_ms))
    shown_ms = max(each.cost_ms or 0 for each in watch.statements if _line(each) == costliest)
    itself = " itself" if shown_ms > 1.02 * costs_ms[costliest] else ""
    text += (
        f", and {names[costliest]}{itself} costs {costs_ms[costliest] / watch.pass_ms:.0%} of it."
    )
    if blamed != costliest and hosts_ms[blamed] > 2 * costs_ms[blamed]:
        text += f" A host clock blames {names[blamed]} instead."
    return text


def costliest_statement(watch: Watch) -> Statement | None:
    """Returns the statement that the headline names."""
    costs_ms, _ = _own_times_by_line(watch)
    return max(watch.statements, key=lambda each: costs_ms[_line(each)], default=None)


def _own_times_by_line(watch: Watch) -> tuple[dict[_Line, float], dict[_Line, float]]:
    """Returns the costs and the host's times. A function may be called from several lines."""
    costs_ms: dict[_Line, float] = defaultdict(float)
    hosts_ms: dict[_Line, float] = defaultdict(float)
    for each in with_own_times(watch.statements):
        costs_ms[_line(each)] += each.cost_ms or 0
        hosts_ms[_line(each)] += each.host_ms
    return costs_ms, hosts_ms


def _line(statement: Statement) -> _Line:
    return statement.file, statement.line, statement.part == "empty_cache"


def missed_share(share: float) -> str:
    """Words the share of passes that miss the budget, and never rounds a few to none or all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "Under 0.1%" if share < 0.5 else "Over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def details(watch: Watch) -> str:
    """Says how many passes the figures rest on, and how many miss the budget."""
    if watch.loop is None or watch.loop.kind == "script":
        return ""
    text = f"Figures are means of {watch.steady_passes:,} steady passes, of {watch.loop.passes:,}."
    if (budget := watch.budget) and budget.missed is not None:
        share = missed_share(budget.missed)
        text += f" {share} miss the {duration(budget.ms)} that {budget.fps:g} fps allows."
    return text


def notes(result: Result[Watch]) -> list[str]:
    watch, found = result.data, list(result.data.notes)
    if watch.ending == "stopped":
        found.append("The script was interrupted, as by Ctrl-C.")
    elif watch.ending == "running" and result.outcome != "measuring":
        found.append("The watch was cut short, so its last second may be missing.")
    return found


def token_cards(watch: Watch) -> list[LineFinding]:
    """Words the figures of each line that generates, to stand before the findings."""
    cards = []
    for each in watch.generations:
        figures = token_figures(each.tokens, Observations(copy_rate=each.copy_rate))
        text = " ".join(f"{title}: {value} ({note})." for title, value, note in figures)
        title = f"The tokens of {count(each.requests, 'request')}"
        title += ", but for the first" if each.requests > 1 else ", with its warm-up"
        cards.append(LineFinding("tokens", title, text, each.file, each.line))
    return cards


def source(watch: Watch) -> Source:
    """Returns the annotated source. If it is long, called functions show only their main lines."""
    has_queue = any(each.cost_ms != each.host_ms for each in watch.statements)
    titles = ("True cost", "Host clock") if has_queue else ("True cost",)
    annotated = annotated_lines(watch)
    lines = list(_source_lines(watch, annotated, len(titles)))
    if len(lines) > MOST_LINES:
        lines = list(_source_lines(watch, main_lines(watch, annotated), len(titles)))
    return Source(titles, lines)


def _source_lines(
    watch: Watch, annotated: Sequence[AnnotatedLine], clocks: int
) -> Iterator[SourceLine]:
    whole_ms = max(watch.pass_ms or 0, watch.pass_host_ms or 0, 1e-9)
    closed_below, gap = None, 0
    files = [watch.loop.file if watch.loop else ""]  # of the line, and of those that call it
    for each in annotated:
        if closed_below is not None and each.depth > closed_below:
            continue
        text, is_heading = each.text, each.is_first and each.depth > 0
        if is_heading:
            files[each.depth :] = [each.file]
            if origin := each.origin("" if each.file == files[-2] else PurePath(each.file).name):
                is_long = len(text) > LONGEST_HEADING or text.endswith("(")
                text = f"{text.partition('(')[0]}(…):" if is_long else text
                text += f"  # {origin}"
        text = f"{'│ ' * each.depth}{text}"
        if each.statement is None:
            gap = 0 if is_heading else gap + 1
            if gap <= LONGEST_GAP:
                yield SourceLine(str(each.line), text)
            continue
        own, gap = watch.statements[each.statement], 0
        shares = ((own.cost_ms or 0) / whole_ms, own.host_ms / whole_ms)
        closed_below = each.depth if max(shares) < SMALLEST_SHARE else None
        figures = (duration(own.cost_ms), duration(own.host_ms))
        yield SourceLine(str(each.line), text, figures[:clocks], shares[:clocks])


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
    annotated = source(watch)
    cells = [[annotated.titles[0], "", *annotated.titles[1:], "Line", ""]]
    for each in annotated.lines:
        cost, *host = each.figures or [""] * len(annotated.titles)
        bar = "#" * round(BAR_WIDTH * each.shares[0]) if each.shares else ""
        cells.append([cost, bar, *host, each.number, each.text.replace("│", "|")])
    if len(cells) > 1:
        table = columns(cells, left=(1, len(cells[0]) - 1))
        lines += ["", *(line if len(line) <= WIDTH else f"{line[: WIDTH - 1]}…" for line in table)]
    for card in token_cards(watch):
        lines += ["", *wrapped(f"{place(card)}: {card.title}. {card.text}")]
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
    if (annotated := source(watch)).lines:
        yield annotated
    for finding in (*token_cards(watch), *watch.findings):
        yield Paragraph(finding.text, f"{place(finding)}: {finding.title}.")
    if others := _other_loops(watch):
        yield Table([["Other loops", "Passes", "In all", ""], *others], figures=(1, 2))
    yield from asides(notes(result))


PRESENTER = Presenter(from_json, terminal, table, blocks)
