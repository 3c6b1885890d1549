"""Words a run's figures, findings and headline, as every view shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

from latencygui.findings import RULES, Evidence, Finding
from latencygui.records.recording import Recording
from latencygui.stats.drain import is_plain_loop
from latencygui.stats.summary import Summary, find_references, summarize
from latencygui.text.wording import UNKNOWN, count, duration, duration_range, times

DEVICE_BOUND = 0.9  # of a call, in which the GPU is busy
_SOURCE_NAMES = {"timer": "stopwatch", "events": "events", "drain": "time over calls"}


@dataclass(frozen=True)
class RunReport:
    summary: Summary
    reference: Summary | None
    findings: tuple[Finding, ...]

    @property
    def stopwatch(self) -> str:
        if knee := self.summary.knee:
            return f"{duration(knee.before_ms)} → {duration(knee.after_ms)}"
        return duration(self.summary.timer_ms)

    @property
    def stopwatch_note(self) -> str:
        summary, knee = self.summary, self.summary.knee
        if knee:
            calls = count(knee.iteration, "call")
            return f"{duration(knee.before_ms)} for {calls}, then {duration(knee.after_ms)}"
        if summary.timer_ms is None:
            return f"first call {duration(summary.first_call_ms)}" if summary.iterations else ""
        return f"median; first call {duration(summary.first_call_ms)}"

    @property
    def cost(self) -> str:
        if latency := self.summary.latency:
            return duration(latency.median)
        return "unknown" if self.summary.iterations > 1 else UNKNOWN

    @property
    def cost_note(self) -> str:
        latency, reference = self.summary.latency, self.reference
        if latency is None:
            if reference and reference.latency:
                return f"run {reference.number} measured {duration(reference.latency.median)}"
            return ""
        spread = "no interval yet" if self.summary.outcome == "measuring" else "no interval"
        if latency.low is not None and latency.high is not None:
            spread = f"95%: {duration_range(latency.low, latency.high)}"
        provisional = ", provisional" if latency.provisional else ""
        return f"{spread}{provisional}; by {_SOURCE_NAMES[latency.source]}"

    @property
    def busy(self) -> str:
        return duration(self.summary.busy_ms)

    @property
    def busy_note(self) -> str:
        summary, inspection = self.summary, self.summary.observations.inspection
        if inspection is None:
            if summary.outcome != "measuring":
                return "not measured"
            return "" if summary.conditions.stopwatch_is_true else "known at the run's end"
        if summary.busy_ms is not None:
            cost_ms = summary.latency.median if summary.latency else inspection.usual_ms
            source = ", by the profiler" if summary.observations.profiled_busy_ms else ""
            return f"{min(1, summary.busy_ms / cost_ms):.0%} of a call{source}"
        if inspection.events_miss_work:
            is_shared = summary.observations.machine.shared
            return "void: the GPU is shared" if is_shared else "void: on a side stream"
        is_skipped = inspection.is_cut_short or not summary.conditions.model.runs_in_torch
        return "not measured" if is_skipped else "void: the call waits"

    @property
    def answer(self) -> str:
        """Says in one sentence what a call costs, and what matters most about that."""
        summary, found = self.summary, {finding.id for finding in self.findings}
        evidence, conditions = Evidence(summary, self.reference), summary.conditions
        subject = "A pass" if conditions.is_script else "A request" if summary.tokens else "A call"
        if conditions.device.emulated:
            subject = f"Emulated, {subject.lower()}"
        if summary.timer_ms is None:
            first = f"The first call took {duration(summary.first_call_ms)}."
            return first if summary.iterations else "No call has returned yet."
        if levels := summary.levels:
            least, most = map(duration, sorted((levels.first_ms, levels.second_ms)))
            span = f"either {least} or" if levels.alternates else f"between {least} and"
            return self._with_busy_time(f"{subject} takes {span} {most}", found, None)
        if evidence.cost_ms is None:
            return f"Your stopwatch reads {self.stopwatch}, and the true cost is unknown."
        takes = f"{subject} takes {evidence.cost_text}"
        if "async-illusion" in found:
            reading = summary.knee.before_ms if summary.knee else summary.timer_ms
            return f"{takes}, not the {duration(reading)} that your stopwatch read."
        if (tokens := summary.tokens) and tokens.median_ms:
            first, each = duration(tokens.first_token_ms), duration(tokens.median_ms)
            return f"{takes}: {first} for the first token, and {each} for each later one."
        return self._with_busy_time(takes, found, evidence.cost_ms)

    def _with_busy_time(self, takes: str, found: set[str], cost_ms: float | None) -> str:
        summary = self.summary
        if "launch-bound" in found and summary.busy_ms is not None:
            works = f"the GPU works for only {self.busy}"
            if summary.observations.profiled_busy_ms:  # A call that waits pays for all its work.
                return f"{takes}, and {works} of it."
            return f"{takes}, and {works}, so a larger batch is nearly free."
        is_own_gpu = summary.conditions.device.kind == "cuda" and "device-shared" not in found
        if is_own_gpu and cost_ms and (summary.busy_ms or 0) >= DEVICE_BOUND * cost_ms:
            return f"{takes} and keeps the GPU busy, so a larger batch is not free."
        return f"{takes}."

    @property
    def sentence(self) -> str:
        """Says why the stopwatch and the true cost differ, or why they agree."""
        summary, conditions = self.summary, self.summary.conditions
        found = {finding.id: finding for finding in self.findings}
        evidence = Evidence(summary, self.reference)
        cost, knee, device = evidence.cost_ms, summary.knee, evidence.device_noun
        if summary.timer_ms is None:
            return "First calls are set apart, so there is no steady figure yet."
        if conditions.is_script:  # The rest speaks of a model's calls, and of their findings.
            unsteady = " They are not steady, so see the plot." if summary.levels else ""
            return f"These are medians of whole passes.{unsteady}"
        if summary.levels:
            return f"{found['not-steady'].title}, so one figure would mislead. See the plot."
        if summary.tokens and "async-illusion" not in found:
            return "Your stopwatch is right: generate() waits for each token in turn."
        if not conditions.device.queues_work:
            return "Your stopwatch is right: a CPU finishes the work before the call returns."
        if conditions.stopwatch_is_true and "launch-bound" in found:
            return (
                "Your stopwatch is right, but the GPU spends much of that time waiting for Python."
            )
        if conditions.stopwatch_is_true:
            return (
                f"Your stopwatch is right: synchronize makes it wait for {device}. "
                "Switch it off to see what a plain stopwatch reads."
            )
        if knee and cost:
            return (
                f"The first {count(knee.iteration, 'call')} only queued work and read "
                f"{times(cost / knee.before_ms)} too low. Then the queue was full, and each call "
                "had to wait. The model never changed speed."
            )
        if "hidden-sync" in found:
            return (
                f"The stopwatch stops before the work is done. {found['hidden-sync'].title}: "
                f"it waits {duration(summary.after_ms)} for {device}, off the clock."
            )
        if "async-illusion" in found:
            return (
                f"{found['async-illusion'].title}: it times the queueing of the work, which "
                f"{device} does later."
            )
        if summary.latency is None:
            if is_plain_loop(conditions):
                return "The true cost is unknown until more of the queued calls have finished."
            return (
                "The true cost is unknown: this loop spends time outside the model, and nothing "
                "times the device. Switch synchronize or CUDA events on."
            )
        return (
            f"The stopwatch is near the true cost only because {device} is not far "
            "behind each call. It is not synchronized, so do not rely on that."
        )


def report_runs(summaries: list[Summary], earlier: Sequence[RunReport] = ()) -> list[RunReport]:
    """Applies the rules to each run, and reuses the `earlier` reports that still hold."""
    known = {report.summary.number: report for report in earlier}
    reports = []
    for summary, reference in zip(summaries, find_references(summaries), strict=True):
        report = known.get(summary.number)
        if not (report and report.summary is summary and report.reference is reference):
            evidence = Evidence(summary, reference)
            rules = () if summary.conditions.is_script else RULES  # Its findings are at its lines.
            findings = tuple(finding for rule in rules if (finding := rule(evidence)))
            report = RunReport(summary, reference, findings)
        reports.append(report)
    return reports


def report_recording(recording: Recording) -> list[RunReport]:
    return report_runs([summarize(run) for run in list(recording.runs)])
