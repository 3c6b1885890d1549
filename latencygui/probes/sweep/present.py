"""Puts a sweep into words and rows, for the terminal, the tab, the CSV and the report."""

import itertools
import re
from collections.abc import Iterator
from functools import partial

from latencygui.probes.presenter import Presenter, Rows
from latencygui.probes.sweep.result import (
    CURVE_ENDS,
    BoundedPoint,
    Point,
    SweepResult,
    measured,
    with_interval,
)
from latencygui.probes.sweep.spec import (
    LEVEL,
    RAISE_THROUGHPUT,
    VARIABLES,
    format_value,
    name_value,
)
from latencygui.records.plain import from_plain
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.page_faults import paging_notes
from latencygui.text.probe_tokens import TIME_TITLES, TOKEN_COLUMNS, token_cells, token_record
from latencygui.text.terminal import columns, heading, wrapped
from latencygui.text.wording import (
    UNKNOWN,
    byte_size,
    count,
    duration,
    duration_range,
    significant,
    times,
)

_AGAINST_BUDGET = {"within": "within budget", "unsure": "too close to call", "over": "over budget"}
_UNMEASURED = {"rejected": "failed", "not-tried": "not tried", "waiting": "not yet measured"}
_BEST = {
    "batch": "the best is",
    "threads": "it is enough to have",
    "size": "the largest is",
    "idle-ms": "the longest is",
    "prompt-tokens": "there is time for",
    "generate": "there is time for",
}


def headline(sweep: SweepResult) -> str:
    """Returns the answer in one sentence."""
    points = with_interval(sweep.points)
    if len(points) < len(measured(sweep.points)):
        return "These figures are provisional: there are too few rounds for an interval."
    if not points:
        all_failed = all(point.error for point in sweep.points)
        return "No value could be measured." if all_failed else "Nothing is measured yet."
    if sweep.budget_ms is not None:
        return _budget_headline(sweep, points)
    first, last = points[0], points[-1]
    start, end = name_value(sweep.over, first.value), name_value(sweep.over, last.value)
    if len(points) == 1:
        return f"With {start}: {_figures(first)}."
    if sweep.over in RAISE_THROUGHPUT:
        return _throughput_headline(sweep, points)
    span = f"{duration(first.latency_ms)} with {start} and {duration(last.latency_ms)} with {end}"
    overlap = last.low <= first.high and first.low <= last.high
    return f"A call takes {span}{', which is no clear difference' if overlap else ''}."


def _throughput_headline(sweep: SweepResult, points: list[BoundedPoint]) -> str:
    first, last = points[0], suggested(sweep) or points[0]
    start, end = name_value(sweep.over, first.value), name_value(sweep.over, last.value)
    if last is first:
        return f"Nothing gives clearly more throughput than {start}: {_figures(first)}."
    gain = times(last.items_per_s / first.items_per_s)
    return f"With {end}, throughput is {gain} that with {start}: {_figures(last)}."


def _budget_headline(sweep: SweepResult, points: list[BoundedPoint]) -> str:
    over, budget = sweep.over, duration(sweep.budget_ms)
    if best := suggested(sweep):
        return f"Within {budget}, {_BEST[over]} {name_value(over, best.value)}: {_figures(best)}."
    fastest = min(points, key=lambda point: point.latency_ms)
    fits = "surely fits" if any(point.budget == "unsure" for point in points) else "fits"
    return (
        f"Nothing {fits} within {budget}: the fastest, {name_value(over, fastest.value)}, "
        f"takes {duration_range(fastest.low, fastest.high)}."
    )


def _figures(point: BoundedPoint) -> str:
    text = f"{duration(point.latency_ms)} a call, {significant(point.items_per_s)} items/s"
    per_s = point.generation and point.generation.tokens_per_s
    return f"{text}, {significant(per_s)} tokens/s" if per_s else text


def _token_sentences(sweep: SweepResult) -> list[str]:
    """Says how the tokens' times change from the first value to the last."""
    timed = [
        (name_value(sweep.over, point.value), token_cells(times))
        for point in sweep.points
        if (times := point.generation) and times.tokens_per_s
    ]
    return [
        f"With {name}, the first token takes {cells['First token']} and each later one "
        f"{cells['Each token']}."
        for name, cells in (timed[:1] + timed[1:][-1:])
    ]


def _describe_shape(sweep: SweepResult, points: list[BoundedPoint]) -> str:
    """Says where the curve bends, or that it has not levelled off yet."""
    over = sweep.over
    if knee := next((point for point in points if point.value == sweep.knee), None):
        name, top = name_value(over, knee.value), max(point.items_per_s for point in points)
        if over == "threads":
            return f"Little is gained past {name}."
        if over == "batch" and knee.items_per_s * LEVEL >= top:
            return f"{_free_batches(points)}Throughput levels off at {name}."
        free = ": up to there, a larger batch is nearly free" if over == "batch" else ""
        return f"Latency is level up to {name}, and higher beyond{free}."
    if over in RAISE_THROUGHPUT and len(points) >= 3:
        before, last = points[-2:]
        if last.items / last.high > before.items / before.low:
            return f"Throughput is still rising at {name_value(over, last.value)}."
    return ""


def _free_batches(points: list[BoundedPoint]) -> str:
    most_ms = LEVEL * points[0].latency_ms
    level = list(itertools.takewhile(lambda point: point.high <= most_ms, points[1:]))
    if not level:
        return ""
    return f"Latency is level up to {name_value('batch', level[-1].value)}, which is nearly free. "


def suggested(sweep: SweepResult) -> BoundedPoint | None:
    """Returns the point that the headline speaks of."""
    points = with_interval(sweep.points)
    if sweep.budget_ms is not None:
        return next((point for point in points if point.value == sweep.best), None)
    if len(points) < 2 or sweep.over not in RAISE_THROUGHPUT:
        return points[-1] if points else None
    first, top = points[0], max(points, key=lambda point: point.items_per_s)
    last = next((point for point in points if point.value == sweep.knee), top)
    return last if last.items / last.high > first.items / first.low else first


def details(sweep: SweepResult) -> list[str]:
    """Returns sentences on what else the curve shows."""
    over, points = sweep.over, with_interval(sweep.points)
    sentences = [sweep.doubt] if sweep.doubt else []
    sentences += _token_sentences(sweep)
    if unsure := [format_value(point.value) for point in points if point.budget == "unsure"]:
        sentences.append(f"Too close to the budget to call: {', '.join(unsure)}.")
    sentences += filter(None, [_describe_shape(sweep, points)])
    if end := sweep.curve_end:
        is_memory = end.state == "out-of-memory"
        what = "Memory ran out" if is_memory else f"The model {CURVE_ENDS[end.state]}"
        sentences.append(f"{what} at {name_value(over, end.value)}.")
    if rejected := sum(point.state == "rejected" for point in sweep.points):
        sentences.append(f"The model failed on {count(rejected, 'value')}.")
    return sentences + paging_notes({name_value(over, each.value): each.paging for each in points})


def method(sweep: SweepResult) -> list[str]:
    """Returns sentences on what was changed, and on what the figures mean."""
    sentences = [sweep.changes, sweep.item, *sweep.notes]
    if rounds := max((point.rounds for point in sweep.points), default=0):
        sentences.append(f"Latency is synchronized, over {count(rounds, 'interleaved round')}.")
    if sweep.generates:
        sentences.append("Tokens a second are those of the whole batch, while it decodes.")
    if any(point.peak_bytes is not None for point in sweep.points):
        sentences.append("Memory is that of the weights, the inputs and one call's tensors.")
    return list(filter(None, sentences))


def titles(sweep: SweepResult) -> list[str]:
    of_tokens = TIME_TITLES if sweep.generates else ()
    figures = ["Latency", "95% interval", "Items/s", *of_tokens, "Peak memory"]
    return [VARIABLES[sweep.over].title, *figures, "Shapes", "Note"]


def figure_columns(sweep: SweepResult) -> range:
    return range(titles(sweep).index("Shapes"))


def rows(sweep: SweepResult) -> list[list[str]]:
    """Returns each point's cells, in the order of `titles`."""
    return [
        [
            format_value(point.value),
            duration(point.latency_ms),
            duration_range(point.low, point.high) if point.low and point.high else UNKNOWN,
            *_rate_cells(sweep, point),
            byte_size(point.peak_bytes),
            re.sub(r":\w+|\w+=", "", point.inputs or ""),  # names and dtypes do not change
            _note(sweep, point),
        ]
        for point in sweep.points
    ]


def _rate_cells(sweep: SweepResult, point: Point) -> list[str]:
    rate = UNKNOWN if point.items_per_s is None else significant(point.items_per_s)
    cells = token_cells(point.generation)
    return [rate, *(cells[title] for title in TIME_TITLES if sweep.generates)]


def _note(sweep: SweepResult, point: Point) -> str:
    if point.latency_ms is None:
        return (CURVE_ENDS | _UNMEASURED)[point.state]
    if point.low is None:
        return "provisional"
    marks = [name for name, at in (("best", sweep.best), ("knee", sweep.knee)) if at == point.value]
    return ", ".join([*marks, _AGAINST_BUDGET[point.budget]] if point.budget else marks)


def errors(sweep: SweepResult) -> list[str]:
    failed = [point for point in sweep.points if point.error and point.state != "not-tried"]
    return [f"At {name_value(sweep.over, point.value)}: {point.error}" for point in failed]


def _terminal(result: Result[SweepResult]) -> str:
    sweep, lines = result.data, [*heading(result), ""]
    lines += [*wrapped(headline(sweep), " ".join(details(sweep))), ""]
    words = len(figure_columns(sweep))
    lines += [*columns([titles(sweep), *rows(sweep)], left=(words, words + 1)), ""]
    return "\n".join([*lines, *wrapped(*errors(sweep), " ".join(method(sweep)))])


def _csv_table(result: Result[SweepResult]) -> Rows:
    sweep, conditions = result.data, result.conditions
    fields = ["value", "latency_ms", "low", "high", "items", "items_per_s", "peak_bytes"]
    fields += ["rounds", "state", "budget", "inputs", "error"]
    shared = {
        "budget_ms": sweep.budget_ms,
        "model": conditions and conditions.model.name,
        "device": conditions and conditions.device.id,
        "device_name": conditions and conditions.device.name,
    }
    of_tokens = TOKEN_COLUMNS if sweep.generates else ()
    lines: list[list[object]] = [["over", *fields, "knee", "best", *shared, *of_tokens]]
    for point in sweep.points:
        own = [getattr(point, name) for name in fields]
        marks = [point.value == sweep.knee, point.value == sweep.best]
        tokens = map(token_record(point.generation).get, of_tokens)
        lines.append([sweep.over, *own, *marks, *shared.values(), *tokens])
    return lines


def _blocks(result: Result[SweepResult]) -> Iterator[Block]:
    sweep = result.data
    yield Paragraph(" ".join([headline(sweep), *details(sweep)]))
    rates = [(f"{point.value:g}", point.items_per_s) for point in measured(sweep.points)]
    bars = [(value, 0, rate, f"{significant(rate)} items/s") for value, rate in rates]
    yield Bars(VARIABLES[sweep.over].title, bars)
    yield Table([titles(sweep), *rows(sweep)], figures=figure_columns(sweep))
    yield from asides([*errors(sweep), *method(sweep)])


PRESENTER = Presenter(partial(from_plain, SweepResult), _terminal, _csv_table, _blocks)
