"""Turns a recording into a report's blocks, from which both the HTML and the Markdown are made."""

from collections.abc import Iterator, Sequence

from latencygui.findings.run_report import RunReport
from latencygui.probes.presenter import result_blocks
from latencygui.records.recording import Recording, Run
from latencygui.records.samples import Rows
from latencygui.storage.privacy import shareable
from latencygui.text.blocks import (
    Block,
    Code,
    Figures,
    Heading,
    Paragraph,
    RunPlot,
    Table,
    TokenPlot,
    asides,
)
from latencygui.text.loop_code import loop_code
from latencygui.text.tokens import run_figures, token_notes
from latencygui.text.wording import (
    count,
    describe_inputs,
    describe_settings,
    duration,
    merged_caveats,
    parameter_count,
)


def outline(
    recording: Recording, reports: Sequence[RunReport], most_runs: int, is_brief: bool = False
) -> list[Block]:
    """Returns the report's blocks. Only the last `most_runs` runs are described one by one.

    With `is_brief` the figures come first, and the environment is left out.
    """
    model, results = recording.model, list(recording.results)
    blocks: list[Block] = [Heading(f"Latency of {model.name}" if model else "Latency", 1)]
    measured = [*(r.summary.conditions for r in reports), *(r.conditions for r in results)]
    devices = dict.fromkeys(each.device.label for each in measured if each)
    where = f" on {' and '.join(devices)}" if devices else ""
    size = f"{parameter_count(model.parameters)}. " if model and model.parameters else ""
    recorded = f"{size}Recorded {recording.created[:10]}{where}."
    notes = merged_caveats([each for each in measured if each])
    if not is_brief:
        blocks += [Paragraph(recorded), *(Paragraph(note, is_aside=True) for note in notes)]
    if len(reports) > 1:
        blocks += [Heading("Runs"), _runs_table(reports)]
    if len(reports) > most_runs:
        blocks.append(Paragraph(f"The last {count(most_runs, 'run')} follow.", is_aside=True))
    runs = {run.number: run for run in list(recording.runs)}
    for report in reports[-most_runs:]:
        blocks += _run_blocks(report, runs[report.summary.number])
    for result in results:
        blocks += result_blocks(result)
    return [*blocks, *(asides([recorded, *notes]) if is_brief else _environment_blocks(recording))]


def _runs_table(reports: Sequence[RunReport]) -> Table:
    rows = [["Run", "Loop", "Calls", "Your stopwatch", "True cost", ""]]
    inputs_differ = len({each.summary.conditions.workload.inputs for each in reports}) > 1
    devices_differ = len({each.summary.conditions.device.id for each in reports}) > 1
    threads_differ = len({each.summary.conditions.settings.threads for each in reports}) > 1
    for report in reports:
        summary, conditions = report.summary, report.summary.conditions
        loop = [describe_settings(conditions)]
        if inputs_differ:
            loop.append(describe_inputs(conditions.workload.inputs))
        if threads_differ:
            loop.append(count(conditions.settings.threads or 0, "thread"))
        if conditions.device.emulated or devices_differ:
            loop.append("emulated" if conditions.device.emulated else conditions.device.id)
        name, calls = f"{summary.number} {summary.name}".strip(), f"{summary.iterations:,}"
        rows.append([name, ", ".join(loop), calls, report.stopwatch, report.cost, report.cost_note])
    return Table(rows, figures=(2, 3, 4))


def _run_blocks(report: RunReport, run: Run) -> Iterator[Block]:
    summary, conditions = report.summary, report.summary.conditions
    rows = run.samples.view(0, summary.iterations)
    device, settings = conditions.device, describe_settings(conditions)
    if conditions.is_script:
        yield from _pass_blocks(report, rows)
        return
    yield Heading(f"Run {summary.number}: {summary.name or settings}")
    inputs = describe_inputs(conditions.workload.inputs) or "no input"
    facts = [conditions.model.name, inputs, device.label]
    if summary.name:
        facts.append(settings)
    if device.computes_on_cpu:
        facts.append(count(conditions.settings.threads or 0, "thread"))
    calls = f"{count(summary.iterations, 'call')}, {summary.warmup_iterations:,} of them warm-up"
    yield Paragraph(f"{', '.join(facts)}. {calls}; {summary.outcome}.", is_aside=True)
    if summary.note:
        yield Paragraph(summary.note, "Note:")
    if not summary.iterations:
        return
    cards = [("Your stopwatch", report.stopwatch, report.stopwatch_note)]
    cards.append(("True cost", report.cost, report.cost_note))
    if device.kind == "cuda" and not (summary.tokens or summary.observations.decoding):
        cards.append(("GPU busy", report.busy, report.busy_note))
    if (latency := summary.latency) and latency.p90 is not None:
        p99 = "" if latency.p99 is None else f"; p99 {duration(latency.p99)}"
        cards.append(("Slow calls", duration(latency.p90), f"p90{p99}"))
    yield Figures(cards)
    if summary.tokens:
        yield Figures(list(run_figures(summary)))
    yield Paragraph(" ".join([report.sentence, *token_notes(summary)]))
    if generated := summary.observations.text:
        yield Paragraph(shareable(generated).text, "Generated:")
    if summary.tokens:
        yield TokenPlot(summary, run.spans.view())
    yield RunPlot(summary, rows)
    yield from (Paragraph(each.text, f"{each.title}.") for each in report.findings)
    yield Code("The loop as code", loop_code(conditions))


def _pass_blocks(report: RunReport, rows: Rows) -> Iterator[Block]:
    """Describes a run of a script's passes. Its statements and findings are in the result."""
    summary = report.summary
    yield Heading(f"Run {summary.number}: {summary.name or describe_settings(summary.conditions)}")
    passes = f"Passes: {summary.iterations:,}, {summary.warmup_iterations:,} of them warm-up"
    yield Paragraph(f"{passes}. The median pass costs {report.cost}.", is_aside=True)
    if summary.note:
        yield Paragraph(summary.note, "Note:")
    if summary.iterations > 1:
        yield RunPlot(summary, rows)


def _environment_blocks(recording: Recording) -> Iterator[Block]:
    if environment := recording.environment:
        facts = {
            "Machine": environment.place,
            "torch": environment.torch,
            "CUDA": environment.cuda,
            "cuDNN": environment.cudnn,
            "Python": environment.python,
            "System": environment.platform,
            "CPU": environment.cpu,
            "Cores": environment.cores,
            "latencygui": environment.latencygui,
        }
        known = {name: str(value) for name, value in facts.items() if value}
        yield Heading("Environment")
        yield Table([list(known), list(known.values())])
