"""Decides what to write on a latency plot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latencygui.findings.run_report import RunReport
from latencygui.stats.steady import quantile
from latencygui.text.wording import duration
from latencygui.ui.plots.annotations import Marks, Note
from latencygui.ui.plots.axes import Scale
from latencygui.ui.plots.timeline import MOST_RUNS, Timeline
from latencygui.ui.theme import current_theme


@dataclass(frozen=True)
class MarkWriter:
    timeline: Timeline
    reports: Sequence[RunReport]
    scale: Scale
    top: float  # of the plot, on that scale

    def live_marks(self, first: int, end: int) -> Marks:
        timeline, colour = self.timeline, current_theme().text
        marks = Marks(notes=self._series_names(end - first, min(end, len(timeline))))
        shown: Sequence[int] = timeline.runs_between(first, end)
        if len(shown) > MOST_RUNS:  # Then only the wide ones and the latest are marked.
            lengths = np.diff(timeline.starts[shown[0] : shown[-1] + 1])
            wide = np.flatnonzero(lengths >= (end - first) / MOST_RUNS) + shown[0]
            shown = [*wide.tolist(), shown[-1]]
        for index in shown:
            start = timeline.starts[index]
            if start >= first:
                marks.lines.append(start - 0.5)
            if start >= first or len(shown) == 1:
                number = str(timeline.runs[index].number)
                # A live run begins at the right edge, and its label matters most.
                is_live = timeline.runs[index].outcome == "measuring"
                right = end if index == shown[-1] else timeline.span(index)[1] - 0.5
                until = None if is_live else right
                label = f"{number}: {timeline.label(index)}"
                note = Note(label, start - 0.5, None, colour, until_x=until, brief=number)
                marks.notes.insert(0 if is_live else len(marks.notes), note)
        for index in shown:
            if index < len(self.reports):
                self._mark_run(marks, index, first, first_call="↑")
        return marks

    def start_marks(self, index: int, end: int) -> Marks:
        marks, theme, summary = Marks(), current_theme(), self.reports[index].summary
        start = self.timeline.starts[index]
        self._mark_run(marks, index, start, first_call="↑ first call")
        if knee := summary.knee:
            x, text = start + knee.iteration + 0.5, f"queue full at {knee.iteration}"
            low, high = self.scale.place(knee.before_ms), self.scale.place(knee.after_ms)
            marks.notes += [
                Note(duration(knee.before_ms), start + 1, low, theme.stopwatch, below=True),
                Note(duration(knee.after_ms), end - 1, high, theme.stopwatch, True, leftwards=True),
                Note(text, x, (low + high) / 2, theme.text, below=True),
            ]
        if summary.warmup_iterations > 1:
            marks.notes.append(Note("warm-up", start - 0.5, -1e9, theme.muted, below=True))
        return marks

    def _mark_run(self, marks: Marks, index: int, first_shown: int, first_call: str) -> None:
        summary, (start, end) = self.reports[index].summary, self.timeline.span(index)
        marks.shades.append((start - 0.5, start + summary.warmup_iterations - 0.5))
        if summary.latency and not summary.conditions.stopwatch_is_true:
            height = float(self.scale.place(summary.latency.median))
            marks.levels.append((start - 0.5, end - 0.5, height))
        first_ms = max(summary.first_call_ms or 0, summary.first_call_true_ms or 0)
        if start >= first_shown and self.scale.place(first_ms) > self.top:
            took, colour = duration(first_ms), current_theme().muted
            marks.notes.append(Note(f"{first_call} {took}", start, None, colour, brief=f"↑ {took}"))

    def _series_names(self, shown_calls: int, end: int) -> list[Note]:
        """Names each line at its right end: the upper one above it, and the other below."""
        if end < 2:
            return []
        theme, index = current_theme(), self.timeline.run_at(end - 1)
        summary = self.reports[index].summary if index < len(self.reports) else None
        settled = summary.knee.iteration if summary and summary.knee else 1
        first = max(self.timeline.starts[index] + settled, end - min(shown_calls // 5, 2000))
        lines = []
        for name, text, colour in (
            ("event_ms", "◆ events", theme.truth),
            ("timer_ms", "● your stopwatch", theme.stopwatch),
        ):
            values = self.timeline.series[name].values.view(min(first, end - 1), end)
            if not np.isnan(values).any():
                ranked = np.sort(values)  # np.percentile would import numpy.ma in the first frame.
                lines.append(([quantile(ranked, each) for each in (0.05, 0.5, 0.95)], text, colour))
        if summary and summary.latency and summary.latency.source == "drain":
            lines.insert(0, ([summary.latency.median] * 3, "╌ true cost", theme.truth))
        # Lines that nearly coincide keep one order, or their names would swap with the noise.
        if len(lines) == 2 and lines[1][0][1] > 1.3 * lines[0][0][1]:
            lines.reverse()
        return [
            Note(text, end - 1, float(self.scale.place(ms[0 if below else 2])), colour, below, True)
            for below, (ms, text, colour) in zip((False, True), lines, strict=False)
        ]
