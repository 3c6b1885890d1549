"""Makes a side of a comparison from the recording of a watched script."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from latencygui.probes.compare.result import UNKNOWN_MARGIN, RecordedRun, SideResult, thinned
from latencygui.probes.compare.scripts.result import Line, ScriptSide, file_name
from latencygui.probes.watch.result import Statement, Watch, from_json
from latencygui.records.errors import Failure
from latencygui.records.recording import Environment, Recording, Run, SpanName
from latencygui.records.samples import INSPECTED
from latencygui.stats.ratio import BLOCKS
from latencygui.stats.steady import FEWEST_FOR_INTERVAL, TINY_MS, Series, margin_of_mean
from latencygui.stats.summary import summarize, true_clock

LOWEST_END = 0.01  # of the mean. One freak pass takes its interval below 0, which has no logarithm.
_AGAIN = "Record it again with `latencygui watch --save FILE.latency SCRIPT`"
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|(['"])(?:\\.|(?!\1)[^\\])*\1)*(?=#)""")


def read_script(path: Path, recording: Recording, chosen: Run | None) -> SideResult:
    """Reads the mean pass and its statements, from the chosen run or else the most fitting."""
    watch = _whole_watch(path, recording)
    assert watch.loop is not None
    runs = [each for each in recording.runs if each.conditions.is_script and len(each.samples)]
    run = chosen or _usual_run(runs)
    if run is None or not len(passes := _steady_passes(run, watch)):
        raise Failure(
            "usage",
            f"The true cost of a pass is unknown in {path}. {_AGAIN}, with --events or --sync. "
            "Work on a queue other than CUDA's cannot be timed.",
        )
    costs_ms = _costs_ms(run)[passes]
    sizes = np.array([len(each) for each in np.array_split(passes, min(BLOCKS, len(passes)))])
    starts = sizes.cumsum() - sizes
    pass_ms = max(float(costs_ms.mean()), TINY_MS)
    margin_ms = _margin_ms(np.add.reduceat(costs_ms, starts) / sizes, len(passes))
    own_ms = _own_sums_ms(run, passes, costs_ms, sizes)
    margins_ms = [_margin_ms(each / sizes, len(passes)) for each in own_ms]
    if run.number == watch.run and watch.pass_ms:  # These means are exact, as spans may not be.
        pass_ms, lines = watch.pass_ms, _watched_lines(watch.statements, margins_ms)
    else:
        lines = _lines_of_spans(run, watch, own_ms.sum(axis=1) / len(passes), margins_ms)
    has_inspected = bool((run.samples.view()["flags"][passes] & INSPECTED).any())
    return SideResult(
        run.conditions,
        recording.environment or Environment(),
        latency_ms=pass_ms,
        margin=-math.log(max(1 - margin_ms / pass_ms, LOWEST_END)),
        calls=len(passes),
        samples_ms=thinned(costs_ms),
        recording=RecordedRun(str(path), run.number, recording.created),
        script=ScriptSide(watch.loop, watch.loops, watch.ending, len(runs), has_inspected, lines),
    )


def _whole_watch(path: Path, recording: Recording) -> Watch:
    stored = recording.latest("watch")
    try:
        watch = stored and from_json(stored.data)
    except (TypeError, ValueError) as error:
        text = f"The watch in {path} is damaged, or from a newer latencygui. {_AGAIN}."
        raise Failure("unreadable", text) from error
    if not (watch and watch.loop):
        raise Failure("usage", f"The watch in {path} ended before it had figures. {_AGAIN}.")
    if watch.loop.kind == "script" and watch.ending != "finished":
        # A script that dies early would pass for a fast one.
        text = f"The script in {path} did not run to its end, so it has no whole pass. {_AGAIN}."
        raise Failure("usage", text)
    return watch


def _usual_run(runs: Sequence[Run]) -> Run | None:
    """Picks the last run with a true cost, preferring long ones, then those with no toggle on."""

    def rank(run: Run) -> tuple[bool, bool, int]:
        is_altered = run.conditions.is_on("synchronize") or run.conditions.is_on("empty_cache")
        return len(run.samples) > FEWEST_FOR_INTERVAL, not is_altered, run.number

    # Passes from before the script first used its GPU are not its usual ones.
    alike = [run for run in runs if run.conditions.device.id == runs[-1].conditions.device.id]
    return max((run for run in alike if true_clock(run.conditions)), key=rank, default=None)


def _costs_ms(run: Run) -> Series:
    clock, samples = true_clock(run.conditions), run.samples.view()
    costs_ms = samples["event_ms" if clock == "events" else "call_ms"].astype(np.float64)
    return costs_ms if clock else np.full(len(samples), np.nan)


def _steady_passes(run: Run, watch: Watch) -> NDArray[np.intp]:
    """Returns the numbers of the passes that count. Inspected ones do only for want of others."""
    passes = np.flatnonzero(np.isfinite(_costs_ms(run)))
    is_plain = run.samples.view()["flags"][passes] & INSPECTED == 0
    if run.number == watch.run and watch.steady_passes:
        # A watch takes in inspected passes if they are over two thirds of its steady ones.
        is_short = is_plain[-watch.steady_passes :].sum() * 3 < len(passes[-watch.steady_passes :])
        return (passes if is_short else passes[is_plain])[-watch.steady_passes :]
    is_steady = passes >= summarize(run).warmup_iterations
    choices = (passes[is_steady & is_plain], passes[is_steady])
    return next((each for each in choices if len(each)), passes)


def _margin_ms(means_ms: Series, passes: int) -> float:
    if passes < FEWEST_FOR_INTERVAL:
        return UNKNOWN_MARGIN * abs(float(means_ms.mean()))
    return margin_of_mean(means_ms)


def _own_sums_ms(run: Run, passes: NDArray, costs_ms: Series, sizes: NDArray) -> Series:
    """Sums each span's cost, less its children's, over consecutive parts of these sizes."""
    spans, names = run.spans.view(), run.span_names
    spans = spans[np.isin(spans["sample"], passes) & (spans["span"] < len(names))]
    places = np.searchsorted(passes, spans["sample"])
    is_kept = np.bincount(places, minlength=len(passes)) > 0
    # A long run keeps the spans of all its slow passes, and of few others. Those few stand for
    # the rest, or the slow ones would weigh too much.
    is_usual = costs_ms <= costs_ms[~is_kept].max(initial=-1)
    weights = np.ones(len(passes))
    weights[is_usual] = costs_ms[is_usual].sum() / max(costs_ms[is_usual & is_kept].sum(), TINY_MS)
    sums = np.zeros((len(names), len(sizes)))
    parts = np.repeat(np.arange(len(sizes)), sizes)[places]
    np.add.at(sums, (spans["span"], parts), np.nan_to_num(spans["cost_ms"]) * weights[places])
    for number, name in enumerate(names):
        if name.parent is not None and 0 <= name.parent < number:
            sums[name.parent] -= sums[number]
    return sums


def _watched_lines(statements: Sequence[Statement], margins_ms: list[float]) -> tuple[Line, ...]:
    own_ms = [each.cost_ms or 0.0 for each in statements]
    for each in statements:
        if each.parent is not None:
            own_ms[each.parent] -= each.cost_ms or 0.0
    by_span = dict(enumerate(margins_ms))
    return tuple(
        replace(_line(each), own_ms=max(0.0, ms), margin_ms=by_span.get(each.span, 0.0))
        for each, ms in zip(statements, own_ms, strict=True)
    )


def _line(own: Statement) -> Line:
    code = _BEFORE_COMMENT.match(own.source) if own.line == own.last_line else None
    source = code[0].rstrip() if code else own.source
    where = (own.file, own.line, source, own.function, own.part, own.parent)
    return Line(*where, own.count, 0.0, 0.0, own.calls_model)


def _lines_of_spans(
    run: Run, watch: Watch, own_ms: Series, margins_ms: list[float]
) -> tuple[Line, ...]:
    """Returns the statements of an earlier run, in the order of the source."""
    known = {each.span: _line(each) for each in watch.statements}
    names = run.span_names
    every = [known.get(span) or _line_of_name(name, watch) for span, name in enumerate(names)]
    children: dict[int | None, list[int]] = {}
    for span in reversed(range(len(names))):
        if own_ms[span] > 0 or span in children:
            children.setdefault(names[span].parent, []).insert(0, span)
    lines: list[Line] = []

    def add(outer: int | None, parent: int | None) -> None:
        for span in sorted(children.get(outer, ()), key=lambda span: every[span].line):
            ms, margin_ms = max(0.0, float(own_ms[span])), margins_ms[span]
            figures = replace(every[span], count=None, own_ms=ms, margin_ms=margin_ms)
            lines.append(replace(figures, parent=parent))
            add(span, len(lines) - 1)

    add(None, None)
    return tuple(lines)


def _line_of_name(name: SpanName, watch: Watch) -> Line:
    """Describes a statement that did not run in the last run, from its FILE:LINE and part."""
    file, _, rest = name.name.rpartition(":")
    digits, _, part = rest.partition(" ")
    line = int(digits) if digits.isdecimal() else 0
    texts = (
        each.lines[line - each.first_line].strip()
        for each in watch.excerpts
        if file_name(each.file) == file and 0 <= line - each.first_line < len(each.lines)
    )
    source = "torch.cuda.empty_cache()" if part == "empty_cache" else next(texts, name.name)
    return Line(file, line, source, "", part or "statement", None, None, 0.0, 0.0)
