"""Loads the model once to learn its code, and then times that code in rounds."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import random
from pathlib import Path
from typing import Any

import torch

from latencygui.records.coldstart import REMEDIES
from latencygui.records.errors import Failure
from latencygui.records.wording import describe_inputs
from latencygui.worker import models
from latencygui.worker.devices import open_device
from latencygui.worker.failures import explain
from latencygui.worker.models.remembered import require_consent
from latencygui.worker.probes.coldstart.imports import slowest_imports
from latencygui.worker.probes.coldstart.loader import usual_loader
from latencygui.worker.probes.coldstart.remedies import MAKERS, NotApplicable, Subject
from latencygui.worker.probes.coldstart.results import Arm, Results
from latencygui.worker.probes.coldstart.trials import Runner, Stopped, TrialFailed, scratch_folder
from latencygui.worker.probes.context import ProbeContext
from latencygui.worker.probes.preparation import prepare, wanted_device

_EMULATION_NOTE = "cpu-queue exists only inside latencygui, so this was measured on the CPU."
_BYTECODE_NOTE = (
    "torch has no cached bytecode here, so every start compiles its sources again. Run "
    "`python -m compileall` on site-packages once, as an account that may write there."
)


def measure(
    context: ProbeContext, environment: dict[str, str], working_folder: Path
) -> dict[str, Any]:
    subject = _examine(context, environment)
    remedies, skipped = {}, {}
    for name in REMEDIES:
        if name in context.options["remedies"]:
            try:
                remedies[name] = Arm(MAKERS[name](subject))
            except NotApplicable as reason:
                skipped[name] = str(reason)

    results = None
    with scratch_folder() as folder, contextlib.suppress(Stopped):
        runner = Runner(folder, environment, working_folder, lambda: context.should_stop)
        try:
            context.progress("An untimed first process, which warms the file cache")
            first = runner.warm_up(subject.usual, {n: arm.loader for n, arm in remedies.items()})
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


def _lacks_bytecode() -> bool:
    """Common in containers, where it can double the time of the imports."""
    cached = torch.__spec__ and torch.__spec__.cached
    return bool(cached) and not Path(str(cached)).exists()


def _examine(context: ProbeContext, environment: dict[str, str]) -> Subject:
    assert context.request is not None
    settings = dataclasses.replace(context.settings, vary_shapes=1, speedups=())
    model = models.load(context.request, context.progress)
    wanted = wanted_device(model, settings)
    device = open_device("cpu" if wanted == "cpu-queue" else wanted)
    device.enter()
    conditions, prepared = prepare(model, device, settings, torch.get_num_threads())
    context.describe(conditions)
    steps = model.steps(conditions.workload)
    for path in steps.unrestricted:
        with path.open("rb") as file:
            runs = ["a pickle that a plain script can read only without restrictions"]
            require_consent(context.request, path, file, runs)
    # The trials need the memory.
    model.release()
    del model, prepared
    gc.collect()
    device.empty_cache()
    return Subject(usual_loader(steps, conditions, settings), steps, conditions, environment)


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
    if explain(RuntimeError(str(failed)), 0).id == "needs-input":
        text = (
            f"The model rejected the input {inputs}: {failed}. Give another input shape or dtype."
        )
        return Failure("needs-input", text, failed.log)
    text = f"The model failed in a fresh process: {failed}. See whether `latencygui run` works."
    return Failure("model-failed", text, failed.log)
