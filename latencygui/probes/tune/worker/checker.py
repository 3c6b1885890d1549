"""Checks whether a candidate still computes what the original does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from latencygui.probes.tune.result import CheckSummary
from latencygui.records.errors import Failure
from latencygui.worker.comparer import Difference, Expected, can_be_compared
from latencygui.worker.comparer.other_inputs import fresh_inputs, noisy_inputs, why_uninformative
from latencygui.worker.comparer.values import Values, copied, values_in
from latencygui.worker.runtimes.torch.find_tensors import tensors_in
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.timing.outputs import as_next_input, fed_back
from latencygui.worker.timing.trial_call import Trial, trial_call

Model = Callable[..., Any]

FEEDBACK_STEPS = 8
NO_GRADIENTS = "It records no gradients. If you need none, tune with gradients off."
HIDDEN_TENSORS = (
    " The speed-ups cannot reach the tensors inside a plain class. Use a tuple or a dict; for a "
    "transformers model, use_cache=False."
)
STEADY = 1e-4  # a number that moves more between equal calls is a timing or a count, not a result


@dataclass(frozen=True)
class Check:
    error: float | None  # the worst; None where it has no size
    reason: str | None = None  # for rejecting it
    token_gap: float | None = None


class Checker:
    def __init__(self, original: Model, own: Arguments, feedback: bool, tolerance: float) -> None:
        self._tolerance = tolerance
        self._inputs = [own.map_once(torch.clone)]
        first = trial_call(original, own)
        self._unsteady: set[str] = set()
        values, again = self._values(first), self._values(trial_call(original, own))
        if all(isinstance(each, str) and each == "None" for each in values.values()):
            cure = "Make it return what it computes."
            raise cannot_check("returns no tensor, number or text", cure)
        if _has_nan(values):
            cure = "Give it trained weights, or a real input with --input."
            raise cannot_check("returns NaN", cure)
        self._unsteady = {path for path in values if _is_unsteady(path, values, again)}
        self._hides_tensors = _hides_tensors((first.returned, own.args, own.kwargs))
        self._has_gradients = _has_gradients(first)
        self.has_empty_output = any(not each.numel() for each in tensors_in(first.returned))
        self._written = [set(first.written)]
        results = self._try_other_inputs(original, own, self._values(first))
        self.why_uninformative = why_uninformative(results, tolerance)
        steps = []
        for step in _feedback_outputs(original, own, FEEDBACK_STEPS if feedback else 0):
            if not step.isfinite().all():
                break
            steps.append(values_in(step))
        self._expected, self._steps = Expected(results), Expected(steps)
        if not results[0] or self.check(original).reason:
            cure = "Pass the state that it keeps as an input, or raise the tolerance."
            raise cannot_check("gives different outputs for the same input", cure)

    def summary(self) -> CheckSummary:
        results = self._expected.results
        errors = (self._expected.difference(each).error for each in results[1:])
        return CheckSummary(
            inputs=len(self._inputs),
            feedback_steps=len(self._steps.results),
            output_is_zero=not any(map(can_be_compared, results)),
            output_varies=any(error > self._tolerance for error in errors),
            shows_nothing=bool(self.why_uninformative),
        )

    def check(self, model: Model) -> Check:
        worst = 0.0
        for where, found in self._differences(model):
            if isinstance(found, str):
                return Check(None, found)
            worst = max(worst, found.error)
            text = f"Its {found.path} {found.fault} {where}"
            if found.error == float("inf"):
                is_hidden = self._hides_tensors and "dtype" in found.fault
                return Check(None, f"{text}.{HIDDEN_TENSORS if is_hidden else ''}")
            if found.error > self._tolerance:
                return Check(found.error, f"{text}, past {self._tolerance:g}.")
        return Check(None if self.why_uninformative else worst)

    def _try_other_inputs(self, original: Model, own: Arguments, first: Values) -> list[Values]:
        """Keeps the made-up inputs that the model takes. Returns `first` and their outputs."""
        results = [first]

        def add(other: Arguments) -> None:
            try:
                trial = trial_call(original, other)
            except Exception:  # The model need not accept what we made up.
                return
            if not _has_nan(values := self._values(trial)):
                self._inputs.append(other)
                self._written.append(set(trial.written))
                results.append(values)

        for fresh in fresh_inputs(own):
            add(fresh)
        for noisy in noisy_inputs(own):
            if len(results) > 1 and not why_uninformative(results, self._tolerance):
                break
            add(noisy)
        return results

    def _differences(self, model: Model) -> Iterator[tuple[str, Difference | str]]:
        """Yields where each comparison was made, with its difference or with a fault in words."""
        for index, inputs in enumerate(self._inputs):
            trial = trial_call(model, inputs)
            where = f"on fresh input {index}" if index else "on the model's own input"
            if self._has_gradients and not _has_gradients(trial):
                yield where, NO_GRADIENTS
            if lost := self._written[index] - trial.written.keys():
                yield where, f"The model writes to its input ({min(lost)}), and this loses that."
            yield where, self._expected.difference(self._values(trial), index)
            if not index:
                held = values_in(trial.returned)
                as_returned = Expected([copied(held)])
        if as_returned.difference(held).error:
            cure = HIDDEN_TENSORS if self._hides_tensors else ""
            yield "", f"A later call overwrites its output.{cure}"
        steps = _feedback_outputs(model, self._inputs[0], len(self._steps.results))
        for index, step in enumerate(steps):
            where = f"at step {index + 1} of feeding it back"
            yield where, self._steps.difference(values_in(step), index)

    def _values(self, trial: Trial) -> Values:
        """Collects what a call returned, and what it wrote to its inputs."""
        parts = (trial.output, *trial.written.values())
        return {path: v for part in parts for path, v in part.items() if path not in self._unsteady}


def cannot_check(cause: str, cure: str) -> Failure:
    return Failure("usage", f"The model {cause}, so no speed-up can be checked. {cure}")


def _is_unsteady(path: str, values: Values, again: Values) -> bool:
    """Tells whether a value is text or a Python number that the original does not repeat."""
    value = values[path]
    if not (isinstance(value, str) or (value.ndim == 0 and value.dtype == torch.float64)):
        return False
    return Expected([{path: value}]).difference({path: again.get(path, "")}).error > STEADY


def _has_gradients(trial: Trial) -> bool:
    return any(each.grad_fn for each in tensors_in(trial.returned))


def _hides_tensors(value: Any) -> bool:
    """Tells whether a value has tensors in a plain class, where the speed-ups' code misses them."""
    return sum(map(torch.is_tensor, tree_leaves(value))) < len(tensors_in(value))


def _feedback_outputs(model: Model, inputs: Arguments, steps: int) -> Iterator[torch.Tensor]:
    for _ in range(steps):
        trial = trial_call(model, inputs)
        output = trial.returned
        if isinstance(kept := trial.output.get("output"), torch.Tensor) and torch.is_tensor(output):
            output = kept.to(output.device)  # it may be an input, which has been put back since
        inputs = Arguments(*fed_back(as_next_input, output, inputs.args, inputs.kwargs))
        yield output.cpu()


def _has_nan(values: Values) -> bool:
    return any(not isinstance(each, str) and each.isnan().any() for each in values.values())
