"""Brings a request to another length of prompt, or another number of new tokens."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from latencygui.probes.sweep.spec import SweepSpec, Value
from latencygui.records.errors import Failure
from latencygui.records.model import Workload
from latencygui.records.settings import Settings, with_one_prompt
from latencygui.text.wording import describe_inputs
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.prepared import Prepared
from latencygui.worker.timing.subject import Subject
from latencygui.worker.timing.token_timer import shortened

TRIAL_TOKENS = 2


class Requests:
    """Stands in for a `Resizing`. Each value's inputs are made as those of a run are."""

    def __init__(self, subject: Subject, settings: Settings, first: Workload, over: str) -> None:
        self._subject, self._settings, self._inputs = subject, settings, first.inputs
        self.over = over
        self._made: dict[Value, Arguments] = {}

    def inputs(self, value: Value) -> Arguments:
        """Raises `Failure` for a value past the model's context."""
        if value not in self._made:
            settings = replace(self._settings, **{self.over.replace("-", "_"): value})
            self._made[value] = Arguments(*prepare_plain(self._subject, settings).variants[0])
        return self._made[value]

    def items(self, value: Value) -> int:
        return self._inputs[0].shape[0] if self._inputs and len(self._inputs[0].shape) > 1 else 1

    def describe_inputs(self, value: Value) -> str:
        if self.over == "generate":
            return describe_inputs(self._inputs)
        return describe_inputs([replace(each, shape=(1, value)) for each in self._inputs])

    def describe_changes(self) -> str:
        if self.over == "generate":
            return "Every request has the same prompt."
        return "Each prompt is random tokens."

    def describe_item(self) -> str:
        return "An item is one row of a request."


def prepare_plain(subject: Subject, settings: Settings) -> Prepared:
    """Prepares the model with one shape, and without its speed-ups."""
    device = subject.use_device(settings).torch_device
    return subject.model.prepare(device, settings.dtype, settings.inputs, 0, settings.request)


def first_settings(subject: Subject, settings: Settings, spec: SweepSpec) -> Settings:
    """Returns the settings at the first value, with all else as it must stay."""
    if spec.over == "prompt-tokens":
        return replace(settings, **with_one_prompt({"prompt_tokens": spec.values[0]}))
    if spec.over != "generate":
        return settings
    first = replace(settings, generate=spec.values[0], feedback=False)
    usual = prepare_plain(subject, first).workload.inputs
    # The usual prompt is cut to leave room for the new tokens, and must not change with them.
    for value in reversed(spec.values):
        with contextlib.suppress(Failure):
            inputs = prepare_plain(subject, replace(first, generate=value)).workload.inputs
            return first if inputs == usual else replace(first, prompt_tokens=inputs[0].shape[-1])
    return first


def for_trials(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `generate` for so few tokens that trying an input costs little."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return generate(*args, **shortened((args, kwargs), TRIAL_TOKENS)[1])

    return call
