"""Loads the model once to learn its code, and then times that code in rounds."""

import contextlib
import dataclasses
import random
from pathlib import Path
from typing import Any

import torch

from latencygui.probes.coldstart.spec import REMEDIES
from latencygui.probes.coldstart.worker.imports import slowest_imports
from latencygui.probes.coldstart.worker.loader import usual_loader
from latencygui.probes.coldstart.worker.remedies import MAKERS, NotApplicable, Subject
from latencygui.probes.coldstart.worker.results import Arm, Results
from latencygui.probes.coldstart.worker.trials import Runner, Stopped, TrialFailed, scratch_folder
from latencygui.records.errors import Failure
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import is_wrong_input
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.timing.footprint import give_back_memory

_EMULATION_NOTE = "cpu-queue exists only inside latencygui, so this was measured on the CPU."
_BYTECODE_NOTE = (
    "torch has no cached bytecode here, so every start compiles its sources again. Run "
    "`python -m compileall` on site-packages once, as an account that may write there."
)


def measure(context: ProbeContext) -> dict[str, Any]:
    subject, results = _examine(context), None
    with scratch_folder() as folder, contextlib.suppress(Stopped):
        runner = Runner(folder, context)
        try:
            context.progress("An untimed first process, which warms the file cache")
            while True:  # twice if the loader turns out to have to finish its call
                remedies, skipped = _remedies(context, subject)
                loaders = {name: arm.loader for name, arm in remedies.items()}
                first = runner.warm_up(subject.usual, loaders, subject.conditions.workload)
                if not first.is_unfinished:
                    break
                subject = _finishing(context, subject)
            for name, error in first.conversion_errors.items():
                remedies[name].failure = f"Converting the model failed: {error}"
            imports = slowest_imports(first, subject.steps.source_file)
            notes = [_EMULATION_NOTE] * (context.settings.device == "cpu-queue")
            notes += [_BYTECODE_NOTE] * _lacks_bytecode()
            results = Results(subject, Arm(subject.usual), remedies, skipped, first, imports, notes)
            _run_rounds(context, runner, results)
        except TrialFailed as failed:
            raise _explain(failed, subject) from failed
    return results.to_plain() if results and results.usual.trials else {}


def _remedies(context: ProbeContext, subject: Subject) -> tuple[dict[str, Arm], dict[str, str]]:
    """Those that apply, and why the others do not."""
    remedies, skipped = {}, {}
    for name in REMEDIES:
        if name in context.options["remedies"]:
            try:
                remedies[name] = Arm(MAKERS[name](subject))
            except NotApplicable as reason:
                skipped[name] = str(reason)
    return remedies, skipped


def _finishing(context: ProbeContext, subject: Subject) -> Subject:
    workload = dataclasses.replace(subject.conditions.workload, returns_unfinished=True)
    conditions = dataclasses.replace(subject.conditions, workload=workload)
    context.describe(conditions)
    usual = usual_loader(subject.steps, conditions, context.settings)
    return dataclasses.replace(subject, usual=usual, conditions=conditions)


def _lacks_bytecode() -> bool:
    """Common in containers, where it can double the time of the imports."""
    cached = torch.__spec__ and torch.__spec__.cached
    return bool(cached) and not Path(str(cached)).exists()


def _examine(context: ProbeContext) -> Subject:
    assert context.request is not None
    subject, asked = context.load(), context.settings
    device = "cpu" if asked.device == "cpu-queue" else asked.device
    caller = context.prepare(subject, device=device, vary_shapes=1, speedups=(), feedback=False)
    steps = subject.model.steps(caller.conditions.workload)
    for path in steps.unrestricted:
        with path.open("rb") as file:
            runs = ["a pickle that a plain script can read only without restrictions"]
            require_consent(context.request, path, file, runs)
    conditions = caller.conditions
    # The trials need the memory.
    subject.model.release()
    del subject, caller
    give_back_memory()
    return Subject(usual_loader(steps, conditions, asked), steps, conditions, context.environment)


def _run_rounds(context: ProbeContext, runner: Runner, results: Results) -> None:
    plan = _schedule(results, context.options["repeats"], context.options["remedy_repeats"])
    for number, name in enumerate(plan, start=1):
        arm = results.remedies[name] if name else results.usual
        if arm.failure:
            continue
        title = REMEDIES[name][0] if name else "the usual loader"
        context.progress(f"Process {number} of {len(plan)}: {title}")
        if name:
            limit_s = 60 + 10 * results.usual.trials[0].total_ms / 1e3
            try:
                arm.add(runner.run(arm.loader, limit_s), results.reference)
            except TrialFailed as failed:
                arm.failure = f"It failed: {failed}"
        else:
            arm.add(runner.run(arm.loader), results.reference)
        context.publish(results.to_plain())


def _schedule(results: Results, repeats: int, remedy_repeats: int) -> list[str | None]:
    """Shuffled rounds with the usual loader (None) spread through them, so drift favours none."""
    names = [name for name, arm in results.remedies.items() if not arm.failure]
    plan: list[str | None] = list(names)
    for _ in range(remedy_repeats - 1):
        plan += random.sample(names, len(names))
    places = [len(plan) * index // repeats for index in range(repeats)]
    for place in reversed(places):
        plan.insert(place, None)
    return plan


def _explain(failed: TrialFailed, subject: Subject) -> Failure:
    inputs = describe_inputs(subject.conditions.workload.inputs)
    if is_wrong_input(failed):
        text = (
            f"The model rejected the input {inputs}: {failed}. Give another input shape or dtype."
        )
        return Failure("needs-input", text, failed.log)
    text = f"The model failed in a fresh process: {failed}. See whether `latencygui run` works."
    return Failure("model-failed", text, failed.log)
