"""Whether a candidate still computes what the original does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from latencygui.records.errors import Failure
from latencygui.worker.models.reaching import tensors_in
from latencygui.worker.models.synthetic import Arguments
from latencygui.worker.probes.outputs import as_next_input, fed_back

FEEDBACK_STEPS = 8
NO_GRADIENTS = "It records no gradients. If you need none, tune with gradients off."
# A mask's fill, such as -1e9, is at least this low, and that many times any other value's size.
LEAST_FILL, MASK_GAP = -1e3, 100
# Signs and means differ from one to the next, to take a data-dependent branch both ways.
_RESHAPINGS: tuple[Callable[[torch.Tensor], torch.Tensor], ...] = (
    lambda values: values,
    lambda values: values,
    torch.abs,
    lambda values: values.abs() / -2,
)

Model = Callable[..., Any]
Output = list[torch.Tensor]


@dataclass(frozen=True)
class Check:
    error: float | None  # the worst; None where it has no size
    reason: str | None = None  # for rejecting it


class Checker:
    def __init__(self, original: Model, own: Arguments, feedback: bool, tolerance: float) -> None:
        self._tolerance = tolerance
        self._inputs = [own.map_once(torch.clone)]
        given = own.map_once(torch.clone)
        versions = [each._version for each in given.leaves()]
        first = _call_seeded(original, given)
        self._writes_to_input = [each._version for each in given.leaves()] != versions
        self._expected = [_kept(first)]
        self._hides_output = _hides_tensors(first)
        self._hides_tensors = self._hides_output or _hides_tensors((own.args, own.kwargs))
        self._has_gradients = _has_gradients(tensors_in(first))
        if not self._expected[0]:
            raise _unfit("returns no tensor", "Make it return what it computes.")
        if _has_nan(self._expected[0]):
            raise _unfit("returns NaN", "Give it trained weights, or a real input with --input.")
        generator = torch.Generator().manual_seed(1)
        for reshape in _RESHAPINGS if own.leaves() else ():
            fresh = own.map_once(lambda each, how=reshape: _like(each, how, generator))  # type: ignore[misc]
            try:
                output = _kept(_call(original, fresh))
            except Exception:  # the model need not accept what we made up
                continue
            if not _has_nan(output):
                self._inputs.append(fresh)
                self._expected.append(output)
        self._steps: list[Output] = []
        for step in _rollout(original, own, FEEDBACK_STEPS * feedback):
            if not step.isfinite().all():
                break
            self._steps.append(_kept(step))
        if self.check(original).reason:
            raise _unfit(
                "gives different outputs for the same input",
                "Pass the state that it keeps as an input, or raise the tolerance.",
            )

    @property
    def description(self) -> dict[str, Any]:
        first, others = self._expected[0], self._expected[1:]
        return {
            "inputs": len(self._inputs),
            "feedback_steps": len(self._steps),
            "writes_to_input": self._writes_to_input,
            "hides_tensors": self._hides_tensors,
            "output_is_zero": not any(each.any() for output in self._expected for each in output),
            "output_varies": any(
                not _compare(each, first)[0] <= self._tolerance for each in others
            ),
        }

    def check(self, model: Model) -> Check:
        worst = 0.0
        for where, output, expected in self._outputs(model):
            if self._has_gradients and not _has_gradients(output):
                return Check(None, NO_GRADIENTS)
            error, fault = _compare(output, expected, any_precision=self._hides_output)
            if fault:
                return Check(None, f"Its output {fault} {where}.")
            worst = max(worst, error)
            if error > self._tolerance:
                text = f"Its output is off by {error:.3g} {where}, past {self._tolerance:g}."
                return Check(error, text)
        return Check(worst)

    def _outputs(self, model: Model) -> Iterator[tuple[str, Output, Output]]:
        """Each is looked at after the next call, which must not have overwritten it."""
        waiting = None
        for index, (inputs, expected) in enumerate(zip(self._inputs, self._expected, strict=True)):
            output = tensors_in(_call(model, inputs))
            if waiting:
                yield waiting
            where = f"on fresh input {index}" if index else "on the model's own input"
            waiting = (where, output, expected)
        if waiting:
            yield waiting
        outputs = _rollout(model, self._inputs[0], len(self._steps))
        for step, (result, expected) in enumerate(zip(outputs, self._steps, strict=True), 1):
            yield f"at step {step} of feeding it back", [result], expected


def _unfit(cause: str, cure: str) -> Failure:
    return Failure("usage", f"The model {cause}, so no speed-up can be checked. {cure}")


def _call(model: Model, inputs: Arguments) -> Any:
    return _call_seeded(model, inputs.map_once(torch.clone))  # a model may write to its input


def _call_seeded(model: Model, inputs: Arguments) -> Any:
    torch.manual_seed(0)
    return model(*inputs.args, **inputs.kwargs)


def _kept(output: Any) -> Output:
    return [each.detach().to("cpu", copy=True) for each in tensors_in(output)]


def _has_gradients(output: Output) -> bool:
    return any(each.grad_fn for each in output)


def _hides_tensors(value: Any) -> bool:
    """From the speed-ups' code, which finds them as torch does: not in a plain class."""
    return sum(map(torch.is_tensor, tree_leaves(value))) < len(tensors_in(value))


def _rollout(model: Model, inputs: Arguments, steps: int) -> Iterator[torch.Tensor]:
    for _ in range(steps):
        output = _call(model, inputs)
        inputs = Arguments(*fed_back(as_next_input, output, inputs.args, inputs.kwargs))
        yield output


def _like(
    tensor: torch.Tensor,
    reshape: Callable[[torch.Tensor], torch.Tensor],
    generator: torch.Generator,
) -> torch.Tensor:
    """Drawn from the tensor's own values, so that indices stay valid and pixels stay pixels."""
    if tensor.layout != torch.strided or not tensor.numel():
        return tensor
    values = tensor.detach().flatten()
    is_discrete = not (tensor.is_floating_point() or tensor.is_complex())
    if is_discrete and bool((values[1:] >= values[:-1]).all() | (values[1:] <= values[:-1]).all()):
        return tensor  # offsets, lengths and masks mean something only in order
    picks = torch.randint(len(values), (len(values),), generator=generator)
    drawn = values[picks.to(tensor.device)].view(tensor.shape)
    return torch.empty_like(tensor).copy_(reshape(drawn) if tensor.is_floating_point() else drawn)


def _has_nan(output: Output) -> bool:
    return any(bool(each.isnan().any()) for each in output)


def _compare(
    output: Output, expected: Output, any_precision: bool = False
) -> tuple[float, str | None]:
    """The worst tensor's error, or what is wrong beyond measure."""

    def kinds(tensors: Output) -> list[torch.dtype | None]:
        return [None if any_precision and t.is_floating_point() else t.dtype for t in tensors]

    if [each.shape for each in output] != [each.shape for each in expected]:
        return math.inf, "has another shape"
    if kinds(output) != kinds(expected):
        return math.inf, "has another dtype"
    worst = 0.0
    for mine, theirs in zip(output, expected, strict=True):
        mine, theirs = mine.detach().to_dense(), theirs.to(mine.device).to_dense()
        if not mine.numel():
            continue
        if not (theirs.is_floating_point() or theirs.is_complex()):
            worst = max(worst, int((mine != theirs).sum()) / mine.numel())
            continue
        is_finite = theirs.isfinite()  # masked logits are -inf by design
        if bool(torch.where(is_finite, ~mine.isfinite(), mine != theirs).any()):
            return math.inf, "is not finite"
        wide = torch.promote_types(theirs.dtype, torch.float32)
        mine, theirs = (torch.where(is_finite, each, 0).to(wide) for each in (mine, theirs))
        is_masked = _masked(theirs)
        for part in (is_masked, ~is_masked):
            difference, size = _largest(mine - theirs, part), _largest(theirs, part)
            if difference and not size:
                return math.inf, "is not zero, as the original's is,"
            worst = max(worst, difference and difference / size)
    return worst, None


def _masked(values: torch.Tensor) -> torch.Tensor:
    """Beside a mask's fill any error in the other values would look like none."""
    if values.is_complex():
        return torch.zeros_like(values, dtype=torch.bool)
    lowest = float(values.min())
    is_huge = values < lowest / 2  # a fill may have been added to a value
    return is_huge & (lowest <= LEAST_FILL and 0 < _largest(values, ~is_huge) * MASK_GAP < -lowest)


def _largest(values: torch.Tensor, where: torch.Tensor) -> float:
    return float(torch.where(where, values.abs(), 0).max())
