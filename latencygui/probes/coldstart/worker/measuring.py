"""Loads the model once to learn its code, and then times that code in rounds."""

import contextlib
import random
from dataclasses import replace
from pathlib import Path

import torch

from latencygui.probes.coldstart.result import ColdStart, SkippedRemedy, to_json
from latencygui.probes.coldstart.spec import REMEDIES, ColdStartOptions
from latencygui.probes.coldstart.worker.import_times import slowest_imports
from latencygui.probes.coldstart.worker.tally import LoaderTrials, Tally
from latencygui.probes.coldstart.worker.trials import TrialFailed, TrialRunner
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.text.wording import count, describe_inputs
from latencygui.worker.failures import is_wrong_input
from latencygui.worker.probing.child import Cancelled
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.onnx.cold_start import session_loader
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.runtimes.torch.loader_remedies import MAKERS, Baseline, NotApplicable
from latencygui.worker.runtimes.torch.loader_script import usual_loader
from latencygui.worker.scratch import scratch_folder
from latencygui.worker.timing.footprint import give_back_memory

_CACHE_NOTE = (
    "The file cache is warm, since an untimed process ran first. After a reboot, or in a new "
    "container, imports and reading take longer."
)
_EMULATION_NOTE = "cpu-queue exists only inside latencygui, so this was measured on the CPU."
_SCRIPT_NOTE = (
    "All that the script does before the line's call counts as importing the model's code."
)
_WITHOUT_TORCH_NOTE = (
    "This loader imports no torch. Its inputs are made-up arrays of the same shapes and ranges."
)
_BYTECODE_NOTE = (
    "torch has no cached bytecode here, so every start compiles its sources again. Run "
    "`python -m compileall` on site-packages once, as an account that may write there."
)


def measure(context: ProbeContext) -> ColdStart | None:
    """Returns what was measured, or None if the user cancelled before the first timed process."""
    options = from_plain(ColdStartOptions, context.options)
    baseline, tally = _learn_baseline(context), None
    with scratch_folder() as folder, contextlib.suppress(Cancelled):
        if baseline.conditions.model.is_package:  # Each trial unpacks it, and never tidies up.
            context.environment["TMPDIR"] = str(folder)
        runner = TrialRunner(folder, context)
        try:
            context.progress("An untimed first process, which warms the file cache")
            tally = _warm_up(context, runner, baseline, options)
            _run_rounds(context, runner, tally, options)
        except TrialFailed as failed:
            raise _explain(failed, baseline) from failed
    return tally.result() if tally and tally.usual.trials else None


def _learn_baseline(context: ProbeContext) -> Baseline:
    assert context.request is not None
    subject, asked = context.load(), context.settings
    device = "cpu" if asked.device == "cpu-queue" else asked.device
    caller = context.prepare(subject, device=device, vary_shapes=1, speedups=(), feedback=False)
    conditions = caller.conditions
    steps = subject.model.steps(conditions.workload)
    if steps.runs_script:  # The loader sets the threads after the script has.
        asked = context.settings = replace(asked, threads=conditions.settings.threads)
    for path in steps.unrestricted:
        with path.open("rb") as file:
            runs = ["a pickle that a plain script can read only without restrictions"]
            require_consent(context.request, path, file, runs)
    # The trials need the memory.
    subject.model.release()
    del subject, caller
    give_back_memory()
    in_torch = conditions.model.runs_in_torch
    usual = usual_loader(steps, conditions, asked) if in_torch else session_loader(steps)
    return Baseline(usual, steps, conditions, context.environment)


def _warm_up(
    context: ProbeContext, runner: TrialRunner, baseline: Baseline, options: ColdStartOptions
) -> Tally:
    """Runs the untimed process, and returns an empty tally of the loaders that apply."""
    loaders, skipped = {}, []
    for name in REMEDIES:
        if name in options.remedies:
            try:
                if not baseline.conditions.model.runs_in_torch:
                    raise NotApplicable("It changes how torch loads a model.")
                loaders[name] = MAKERS[name](baseline)
            except NotApplicable as reason:
                skipped.append(SkippedRemedy(name, str(reason)))
    first = runner.warm_up(baseline.usual, loaders, baseline.conditions.workload)
    if first.report.is_unfinished:
        return _warm_up(context, runner, _with_finished_call(context, baseline), options)
    remedies = {name: LoaderTrials(loader) for name, loader in loaders.items()}
    for name, remedy in remedies.items():
        if remedy.loader.conversion and (error := runner.conversion_error(name)):
            remedy.failure = f"Converting the model failed: {error}"
    imports = slowest_imports(first, baseline.steps.source_file)
    usual, notes = LoaderTrials(baseline.usual), _notes(context, baseline)
    return Tally(baseline, usual, remedies, tuple(skipped), first, imports, notes)


def _with_finished_call(context: ProbeContext, baseline: Baseline) -> Baseline:
    """Returns a baseline whose call also runs the work that the model leaves for later."""
    workload = replace(baseline.conditions.workload, returns_unfinished=True)
    conditions = replace(baseline.conditions, workload=workload)
    context.describe(conditions)
    usual = usual_loader(baseline.steps, conditions, context.settings)
    return replace(baseline, usual=usual, conditions=conditions)


def _notes(context: ProbeContext, baseline: Baseline) -> tuple[str, ...]:
    notes = [_CACHE_NOTE]
    if tokens := baseline.conditions.workload.new_tokens:
        notes.insert(0, f"The first result is a whole request, for {count(tokens, 'new token')}.")
    if baseline.steps.runs_script:
        notes.append(_SCRIPT_NOTE)
    if context.settings.device == "cpu-queue":
        notes.append(_EMULATION_NOTE)
    if not baseline.conditions.model.runs_in_torch:
        return (*notes, _WITHOUT_TORCH_NOTE)
    # Containers often lack bytecode, which can double the time of the imports.
    if torch.__spec__ and torch.__spec__.cached and not Path(torch.__spec__.cached).exists():
        notes.append(_BYTECODE_NOTE)
    return tuple(notes)


def _run_rounds(
    context: ProbeContext, runner: TrialRunner, tally: Tally, options: ColdStartOptions
) -> None:
    plan = _schedule([name for name, each in tally.remedies.items() if not each.failure], options)
    for number, name in enumerate(plan, start=1):
        if name is None:
            context.progress(f"Process {number} of {len(plan)}: the usual loader")
            tally.usual.add(runner.run(tally.usual.loader), tally.reference)
        elif (remedy := tally.remedies[name]).failure:
            continue
        else:
            context.progress(f"Process {number} of {len(plan)}: {REMEDIES[name].title}")
            limit_s = 60 + 10 * tally.usual.trials[0].times.total_ms / 1e3
            try:
                remedy.add(runner.run(remedy.loader, limit_s), tally.reference)
            except TrialFailed as failed:
                remedy.failure = f"It failed: {failed}"
        context.publish(to_json(tally.result()))


def _schedule(remedies: list[str], options: ColdStartOptions) -> list[str | None]:
    """Spreads the usual loader (None) through shuffled rounds, so that drift favours no loader."""
    plan: list[str | None] = list(remedies)
    for _ in range(options.remedy_repeats - 1):
        plan += random.sample(remedies, len(remedies))
    places = [len(plan) * index // options.repeats for index in range(options.repeats)]
    for place in reversed(places):
        plan.insert(place, None)
    return plan


def _explain(failed: TrialFailed, baseline: Baseline) -> Failure:
    if is_wrong_input(failed):
        inputs = describe_inputs(baseline.conditions.workload.inputs)
        text = f"The model rejected the input {inputs}: {failed}."
        return Failure("needs-input", f"{text} Give another input shape or dtype.", failed.log)
    text = f"The model failed in a fresh process: {failed}. See whether `latencygui run` works."
    return Failure("model-failed", text, failed.log)
