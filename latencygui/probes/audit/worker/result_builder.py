"""Builds the audit's result from what has been seen so far."""

import contextlib
import sys
from collections import Counter
from pathlib import Path

from latencygui.probes.audit.result import (
    Audit,
    FileLine,
    Gpu,
    SourceLine,
    Timer,
    UnpairedReading,
)
from latencygui.probes.audit.worker.call_sites import CallSite
from latencygui.probes.audit.worker.correction import correcting_diff
from latencygui.probes.audit.worker.timer_stats import TimerStats
from latencygui.probes.audit.worker.verdict import SOUND, TOO_LOW, UNKNOWN, WRONG, conclude
from latencygui.probes.audit.worker.watcher import MOST_TIMERS, ClockWatcher
from latencygui.worker.script.output import CapturedOutput

LONGEST_EXCERPT = 24
LONGEST_LINE = 200
MOST_UNPAIRED = 50


class ResultBuilder:
    """Builds the result, reusing what has not changed, since building takes the script's GIL."""

    def __init__(
        self,
        watcher: ClockWatcher,
        script: Path,
        arguments: tuple[str, ...],
        output: CapturedOutput,
    ) -> None:
        self.script, self.output = script, output
        self._watcher, self._arguments = watcher, arguments
        self._folder = str(Path.cwd())
        self._timers: dict[TimerStats, Timer] = {}
        self._synchronizes: dict[CallSite, set[int]] = {}
        self._diff: tuple[str, str | None] = ("", None)  # with the folder where it applies

    def build(self, ending: str, exit_status: int | None = None) -> Audit:
        watcher = self._watcher
        judged = [stats for stats in list(watcher.timers.values()) if stats.count]
        for stats in judged:
            if stats.parts or stats not in self._timers or self._timers[stats].count != stats.count:
                with watcher.queues.lock:
                    self._timers[stats] = _summarize(stats)
        timers = [self._timers[stats] for stats in judged]
        timers.sort(key=lambda timer: (timer.file, timer.start_line, timer.stop_line))
        self._update_diff([stats for stats in judged if self._timers[stats].verdict != SOUND])
        output = self.output.tail()
        too_many = f"Only the first {MOST_TIMERS} timers are listed."
        return Audit(
            script=str(self.script),
            arguments=self._arguments,
            ending=ending,
            exit_status=exit_status,
            timers=tuple(timers),
            unpaired=tuple(self._unpaired()[:MOST_UNPAIRED]),
            diff=self._diff[0],
            diff_folder=self._diff[1],
            devices=self._gpus(),
            notes=(too_many,) if watcher.has_too_many_timers else (),
            output=output,
            findings=watcher.first_calls.findings(output),
            folder=self._folder,
            python=sys.executable,
        )

    def _unpaired(self) -> list[UnpairedReading]:
        """Lists the clocks that were never paired. A helper's is listed at its unpaired callers."""
        uses = self._watcher.readings.uses.copy()
        paired = {site for stack, use in uses.items() if use.was_paired for site in stack}
        counts: Counter[CallSite] = Counter()
        for stack, use in uses.items():
            if site := next((each for each in stack if each not in paired), None):
                counts[site] += use.count
        return [
            UnpairedReading(str(site.source.path), site.line, _text(site), count)
            for site, count in counts.items()
        ]

    def _update_diff(self, unsound: list[TimerStats]) -> None:
        needed: dict[CallSite, set[int]] = {}
        for stats in unsound:
            if stats.queued_at_start:
                needed.setdefault(stats.start[0], set()).update(stats.devices)
            if stats.queued_at_stop:
                needed.setdefault(stats.stop[0], set()).update(stats.devices)
        if needed != self._synchronizes:
            self._synchronizes, self._diff = needed, correcting_diff(needed)

    def _gpus(self) -> tuple[Gpu, ...]:
        queues, gpus = self._watcher.queues, []
        for index in list(queues.chains):
            with contextlib.suppress(RuntimeError):
                gpus.append(Gpu(f"cuda:{index}", queues.torch.cuda.get_device_name(index)))
        return tuple(gpus)


def _summarize(stats: TimerStats) -> Timer:
    start, stop = stats.start[0], stats.stop[0]
    verdict, kind = conclude(stats.totals)
    basis = stats.basis(kind)
    # A wrong timer's cost is that of all its intervals, or else of those that prove it wrong.
    true_ms = stats.sample.median(lambda each: each.true_ms)
    if true_ms is None and verdict != UNKNOWN:
        true_ms = basis.true_ms
    reads_ms, intervals = stats.sample.median_reading(), stats.totals
    wrong_count = sum(total.count for each, total in intervals.items() if each in WRONG)
    if verdict in (SOUND, UNKNOWN) and (part := stats.lossy_part()):
        verdict, basis, reads_ms, wrong_count = TOO_LOW, part, part.reads_ms, part.count
    total_ms = sum(total.reads_ms for total in stats.totals.values())
    callers = {(site.source, site.line): site for site in stats.start[1:] + stats.stop[1:]}
    return Timer(
        file=str(start.source.path),
        start_line=start.line,
        stop_file=str(stop.source.path),
        stop_line=stop.line,
        count=stats.count,
        reads_ms=reads_ms,
        true_ms=true_ms,
        verdict=verdict,
        basis=basis,
        tick_ms=stats.tick_ms,
        overhead_share=min(1.0, stats.overhead_ms / total_ms) if total_ms > 0 else None,
        intervals={each: total.count for each, total in intervals.items()},
        wrong_count=wrong_count,
        clock=stats.clock,
        calls=stats.calls,
        deferred=stats.deferred,
        called_from=tuple(
            FileLine(str(site.source.path), site.line, _text(site)) for site in callers.values()
        ),
        source=_excerpt(start, stop),
    )


def _text(site: CallSite) -> str:
    return site.source.text(site.line).strip()[:LONGEST_LINE]


def _excerpt(start: CallSite, stop: CallSite) -> tuple[SourceLine, ...]:
    if start.source is not stop.source:
        lines = [(start.source, start.line), (stop.source, stop.line)]
    else:
        numbers = list(range(min(start.line, stop.line), max(start.line, stop.line) + 1))
        del numbers[LONGEST_EXCERPT // 2 : -LONGEST_EXCERPT // 2]
        lines = [(start.source, number) for number in numbers]
    return tuple(SourceLine(line, source.text(line)[:LONGEST_LINE]) for source, line in lines)
