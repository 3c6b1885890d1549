"""Lays a recording out as the table that `latencygui run` prints."""

import shutil
import textwrap
from collections.abc import Sequence

from latencygui.findings.run_report import RunReport
from latencygui.records.recording import Recording
from latencygui.records.settings import TOGGLES, Settings
from latencygui.text.terminal import printable
from latencygui.text.tokens import run_figures, token_notes
from latencygui.text.wording import (
    count,
    describe_inputs,
    describe_settings,
    duration,
    merged_caveats,
    parameter_count,
)

LABEL_WIDTH = 19


def format_recording(recording: Recording, reports: Sequence[RunReport]) -> str:
    rows: list[tuple[str, str]] = []
    if model := recording.model:
        known = [model.name, model.architecture if model.architecture != model.source else ""]
        is_script = any(each.summary.conditions.is_script for each in reports[:1])
        known.append(parameter_count(model.parameters) if model.parameters or not is_script else "")
        rows.append(("Model" if known[-1] else "Script", ", ".join(filter(None, known))))
        if others := [name for name in model.arch_choices if name != model.architecture]:
            rows.append(("Also fits", f"{', '.join(others)} (choose with --arch)"))
        if len(model.weights_choices) > 1:
            choices = ", ".join(model.weights_choices)
            rows.append(("Weights", f"{model.weights}, of {choices} (choose with --weights)"))
    if environment := recording.environment:
        torch = f"torch {environment.torch}, " if environment.torch else ""
        rows.append(("Software", f"{torch}Python {environment.python}"))
        rows += [("Machine", environment.place)] if environment.via else []
    rows += [("Note", note) for note in merged_caveats([r.summary.conditions for r in reports])]
    for report in reports:
        rows += [("", ""), *_run_rows(report)]
    width = max(60, min(100, shutil.get_terminal_size().columns))
    return "\n".join(_wrap(label, text, width) for label, text in rows)


def _run_rows(report: RunReport) -> list[tuple[str, str]]:
    summary, conditions = report.summary, report.summary.conditions
    workload, latency = conditions.workload, summary.latency
    origin = f" ({workload.input_origin})" if workload.input_origin else ""
    device = conditions.device.label
    if conditions.device.computes_on_cpu and conditions.settings.threads:
        device += f", {count(conditions.settings.threads or 0, 'thread')}"
    calls = f"{summary.iterations:,}, {summary.warmup_iterations:,} of them warm-up"
    counted = "  Passes" if conditions.is_script else "  Requests" if summary.tokens else "  Calls"
    rows = [
        (f"Run {summary.number}", describe_settings(conditions)),
        *(each for each in (("  Name", summary.name), ("  Note", summary.note)) if each[1]),
        ("  Device", device),
        ("  Input", (describe_inputs(workload.inputs) or "none") + origin),
        (counted, calls if summary.outcome == "finished" else f"{calls}; {summary.outcome}"),
    ]
    if conditions.is_script:  # Its result says the rest.
        return [row for row in rows if row[0] != "  Input"] + [("  Median pass", report.cost)]
    if not summary.iterations:
        return rows
    truly = ""
    if summary.first_call_true_ms and not conditions.stopwatch_is_true:
        truly = f" by the stopwatch, {duration(summary.first_call_true_ms)} until it was done"
    rows += [
        ("  First call", duration(summary.first_call_ms) + truly),
        ("  Your stopwatch", report.stopwatch_note if summary.knee else report.stopwatch),
        ("  True cost", report.cost + (f" ({report.cost_note})" if report.cost_note else "")),
    ]
    rows += [(f"  {title}", f"{value} ({note})") for title, value, note in run_figures(summary)]
    rows += [("  Note", note) for note in token_notes(summary)]
    if generated := summary.observations.text:
        rows.append(("  Text", generated.text.strip() or "(only white space)"))
    if conditions.device.kind == "cuda" and not summary.tokens:
        rows.append(("  GPU busy", f"{report.busy} ({report.busy_note})"))
    if latency and latency.p90 is not None:
        p99 = "" if latency.p99 is None else f", p99 {duration(latency.p99)}"
        rows.append(("  Slow calls", f"p90 {duration(latency.p90)}{p99}"))
    if latency is None:
        rows.append(("", report.sentence))
    for option in TOGGLES:
        chosen, default = getattr(conditions.settings, option.key), getattr(Settings, option.key)
        if bool(chosen) != bool(default) and option.key in conditions.device.inert:
            rows.append(("  No effect", f"{option.label}. {conditions.device.inert[option.key]}"))
    return rows + [(f"  {finding.id}", finding.text) for finding in report.findings]


def _wrap(label: str, text: str, width: int) -> str:
    lines = textwrap.wrap(printable(text), width - LABEL_WIDTH, break_on_hyphens=False)
    return (f"{label} ".ljust(LABEL_WIDTH) + f"\n{' ' * LABEL_WIDTH}".join(lines)).rstrip()
