"""Checks a faster `generate` by feeding its tokens back to the original model.

A correct decoder leaves the original's text at near ties, and random weights repeat one token
whatever the cache holds. So logits are compared, and made-up requests are steered to varied text.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.probes.tune.result import CheckSummary
from latencygui.probes.tune.worker.checker import Check, cannot_check
from latencygui.worker.tokens.context import context_of

Generate = Callable[..., Any]
Request = dict[str, Any]

OWN_TOKENS, STEERED_TOKENS, SHORT_PROMPT = 32, 24, 5
# Errors are in standard deviations of a step's logits.
ROUNDING_FACTOR, LEAST_LIMIT, WHEN_NARROWED = 2, 2e-4, 0.12
GAP_FACTOR = 4  # A token's gap is the error of two logits, in the worst of many steps.
_RULED_OUT = -1e4


@dataclass(frozen=True)
class Trace:
    scores: list[torch.Tensor]  # for each step: after the model's processors, before sampling's
    output: torch.Tensor


@dataclass(frozen=True)
class _Steered:
    where: str
    request: Request
    tokens: torch.Tensor  # by step and row
    expected: Trace
    has_other_batch: bool


class TokenChecker:
    def __init__(self, model: Any, generate: Generate, own: Request, limit: float | None) -> None:
        """Takes the original's `generate`, and a `limit` unless the precision is to set it."""
        self._model, self._original, self._own, self._limit = model, generate, own, limit
        self._random = torch.Generator().manual_seed(1)
        self._first = _trace(generate, own, OWN_TOKENS)
        if any(each.isnan().any() for each in self._first.scores):
            raise cannot_check("gives NaN", "Give it trained weights, or a wider dtype.")
        self._steered: list[_Steered] = []
        for where, request, has_other_batch in self._made_up_requests():
            with contextlib.suppress(Exception):  # The model need not accept what we made up.
                tokens = self._draw_text(len(request[model.main_input_name]))
                expected = _steer(generate, request, tokens)
                self._steered.append(_Steered(where, request, tokens, expected, has_other_batch))
        steps = [step for each in self._steered for step in each.expected.scores]
        first = self._first.scores[0][:1]
        if steps and all(_error(step[:1], first) <= LEAST_LIMIT for step in steps):
            raise cannot_check("gives the same logits for any text", "Give it trained weights.")
        self._rounding = self._measure_rounding() if limit is None else 0.0

    def limit(self, dtype: torch.dtype) -> float:
        """Returns the error that is allowed to a candidate of that dtype."""
        if self._limit is not None:
            return self._limit
        is_narrowed = dtype != self._model.dtype and dtype.itemsize == 2
        return max(ROUNDING_FACTOR * self._rounding, WHEN_NARROWED if is_narrowed else LEAST_LIMIT)

    def summary(self) -> CheckSummary:
        first, limit = self._first.scores[0], self.limit(self._model.dtype)
        others = (each.expected.scores[0][: len(first)] for each in self._steered)
        return CheckSummary(
            inputs=1 + len(self._steered),
            feedback_steps=0,
            output_is_zero=not first[first.isfinite()].any(),
            output_varies=any(_error(each, first) > limit for each in others),
            logit_tolerance=limit,
            position_matters=self._error_of_frozen_position() > limit,
        )

    def check(self, generate: Generate, dtype: torch.dtype, other_batch: bool = True) -> Check:
        limit, worst, widest = self.limit(dtype), 0.0, 0.0
        for where, found, expected in self._traces(generate, other_batch):
            for number, pair in enumerate(zip(found.scores, expected.scores, strict=False), 1):
                place = f"token {number} of {where}"
                if (error := _error(*pair)) == math.inf:
                    return Check(None, f"Its logits are not finite at {place}.")
                worst, widest = max(worst, error), max(widest, _gap(*pair))
                if error > limit:
                    text = f"Its logits are off by {error:.2g} standard deviations at {place}"
                    return Check(error, f"{text}, past {limit:.2g}.", widest)
                if widest > GAP_FACTOR * limit:
                    text = f"It prefers a token {widest:.2g} standard deviations below the best"
                    return Check(worst, f"{text} at {place}.", widest)
            is_as_long = len(found.scores) == len(expected.scores)
            if not (is_as_long and torch.equal(found.output, expected.output)):
                text = f"From the same logits, it picks or ends its tokens otherwise in {where}."
                return Check(worst, text, widest)
        return Check(worst, token_gap=widest)

    def _traces(self, generate: Generate, other_batch: bool) -> Iterator[tuple[str, Trace, Trace]]:
        for each in self._steered:
            if other_batch or not each.has_other_batch:
                yield each.where, _steer(generate, each.request, each.tokens), each.expected
        found = _trace(generate, self._own, OWN_TOKENS)
        yield "its own prompt", found, self._feed_back(found)

    def _feed_back(self, found: Trace) -> Trace:
        """Hands the original these scores, so that it must pick the same tokens."""
        given = itertools.chain(found.scores, itertools.repeat(found.scores[-1]))
        return _trace(self._original, self._own, OWN_TOKENS, lambda _: next(given))

    def _measure_rounding(self) -> float:
        """Returns how far the original's logits move when its layers round another way."""
        with _jittered(self._model):
            pairs = [(self._feed_back(self._first), self._first)]
            for each in self._steered[:1]:
                pairs.append((_steer(self._original, each.request, each.tokens), each.expected))
        return max(itertools.starmap(_worst_error, pairs))

    def _error_of_frozen_position(self) -> float:
        """Plants that fault in the original. Where it cannot be planted, this is infinite."""
        seen: list[torch.Tensor] = []

        def freeze(model: Any, args: Any, kwargs: Any) -> None:
            if kwargs.get("position_ids") is not None:
                seen.append(kwargs["position_ids"])
                kwargs["position_ids"] = seen[:2][-1]

        for each in self._steered[:1]:
            hook = self._model.register_forward_pre_hook(freeze, with_kwargs=True)
            with hook, contextlib.suppress(Exception):  # Without a cache, each step has its length.
                found = _steer(self._original, each.request, each.tokens)
                return _worst_error(found, each.expected) if seen else math.inf
        return math.inf

    def _made_up_requests(self) -> Iterator[tuple[str, Request, bool]]:
        """Yields another prompt that needs a cache of the same size, and then another batch."""
        model, own, name = self._model, self._own, self._model.main_input_name
        options = {key: value for key, value in own.items() if not torch.is_tensor(value)}
        options |= {"max_new_tokens": max(own["max_new_tokens"], STEERED_TOKENS)}
        prompt, mask = own[name], own.get("attention_mask")
        if own.keys() - options.keys() - {name, "attention_mask"}:
            yield "another prompt", own | {name: prompt.flip(-1)}, False
        elif prompt.is_floating_point():
            noise = torch.randn(prompt.shape, generator=self._random).to(prompt) * prompt.std()
            yield "another input", own | options | {name: noise}, False
            batch = {name: torch.cat([noise[:1], prompt])}
            batch |= {} if mask is None else {"attention_mask": torch.cat([mask[:1], mask])}
            yield "a larger batch", options | batch, True
        else:
            rows, length = prompt.shape
            # A short prompt leaves most of the attention to the new tokens, so their faults show.
            other = SHORT_PROMPT if length != SHORT_PROMPT else SHORT_PROMPT + 1
            if model.config.is_encoder_decoder:
                other = length + 1 if length % 2 else length - 1
            else:
                total = max(length + own["max_new_tokens"], other + STEERED_TOKENS)
                options["max_new_tokens"] = min(total, context_of(model) or total) - other
            yield "another prompt", options | self._draw_prompt(rows, other, 0), False
            yield "a larger, padded batch", options | self._draw_prompt(rows + 1, other, 2), True

    def _draw_prompt(self, rows: int, length: int, padding: int) -> Request:
        ids = self._draw_tokens(rows, length)
        mask = torch.ones_like(ids)
        mask[0, : min(padding, length - 1)] = 0
        is_left_padded = not self._model.config.is_encoder_decoder
        return {"input_ids": ids, "attention_mask": mask if is_left_padded else mask.flip(1)}

    def _draw_text(self, rows: int) -> torch.Tensor:
        """Draws tokens that reach the end token, sooner in the first row than in the others."""
        tokens = self._draw_tokens(STEERED_TOKENS, rows)
        for end in self._end_tokens()[:1]:
            tokens[-2] = end
            tokens[STEERED_TOKENS // 2 if rows > 1 else -2, 0] = end
        return tokens

    def _draw_tokens(self, *shape: int) -> torch.Tensor:
        # Special tokens, such as Whisper's timestamps, are at a vocabulary's end.
        usual = torch.arange(self._first.scores[0].shape[1] * 9 // 10)
        usual = usual[~torch.isin(usual, torch.tensor(self._end_tokens(), dtype=torch.int64))]
        drawn = usual[torch.randint(len(usual), shape, generator=self._random)]
        return drawn.to(self._first.output.device)

    def _end_tokens(self) -> list[int]:
        end = self._model.generation_config.eos_token_id
        return [] if end is None else [end] if isinstance(end, int) else list(end)


def _trace(
    generate: Generate,
    request: Request,
    most_steps: int,
    replace: Callable[[torch.Tensor], torch.Tensor] = lambda scores: scores,
) -> Trace:
    """Makes a request, keeps each step's scores, and lets it go on from what `replace` gives."""
    from transformers import LogitsProcessorList, StoppingCriteriaList

    seen: list[torch.Tensor] = []

    def record(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        seen.append(scores.clone())
        # torch.manual_seed formats a stack trace for each kind of device that is not in use.
        seed = torch.default_generator.manual_seed if scores.is_cpu else torch.manual_seed
        seed(len(seen))  # Two requests that sample then draw alike.
        return replace(scores).clone()

    def has_enough(ids: torch.Tensor, scores: Any) -> torch.Tensor:
        return torch.full((len(ids),), len(seen) >= most_steps, device=ids.device)

    output: Any = generate(
        **request,
        logits_processor=LogitsProcessorList([record]),
        stopping_criteria=StoppingCriteriaList([has_enough]),
    )
    return Trace(seen, getattr(output, "sequences", output))


def _steer(generate: Generate, request: Request, tokens: torch.Tensor) -> Trace:
    steps = itertools.cycle(tokens)

    def force(scores: torch.Tensor) -> torch.Tensor:
        wanted = next(steps)
        wanted = wanted.repeat_interleave(len(scores) // len(wanted))  # A row may have beams.
        return torch.full_like(scores, _RULED_OUT).scatter(1, wanted[:, None], 0.0)

    return _trace(generate, request, len(tokens), force)


def _spread(scores: torch.Tensor, is_used: torch.Tensor) -> torch.Tensor:
    """Returns each row's standard deviation, over the tokens that are in use."""
    values = torch.where(is_used, scores, torch.nan)
    squares = (values - values.nanmean(1, keepdim=True)).square()
    return squares.nanmean(1).sqrt().nan_to_num()


def _unit(expected: torch.Tensor, is_used: torch.Tensor) -> torch.Tensor:
    return _spread(expected, is_used).clamp_min(1e-20)  # Logits may all be equal.


def _error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """Returns the difference of two steps' scores in the worst row. A common shift is none."""
    # A processor's rule may rule a token out by a near tie, so only tokens that both allow count.
    is_used = expected.isfinite() & ~found.isneginf()
    if not (found[is_used].isfinite().all() and is_used.any()):
        return math.inf
    return float((_spread(found - expected, is_used) / _unit(expected, is_used)).max())


def _worst_error(found: Trace, expected: Trace) -> float:
    return max(filter(math.isfinite, map(_error, found.scores, expected.scores)), default=0.0)


def _gap(found: torch.Tensor, expected: torch.Tensor) -> float:
    """Returns how far the candidate's best token lies below the original's, in the worst row."""
    is_used = expected.isfinite() & ~found.isneginf()
    found, expected = (each.masked_fill(~is_used, -torch.inf) for each in (found, expected))
    gaps = expected.amax(1) - expected.gather(1, found.argmax(1, keepdim=True))[:, 0]
    return float((gaps / _unit(expected, is_used)).nan_to_num().max())


@contextlib.contextmanager
def _jittered(model: Any) -> Iterator[None]:
    """Moves the last digit of each layer's output at random, as another kernel would."""
    is_tf32 = model.dtype == torch.float32 and _has_tf32(model.device)

    def jitter(layer: Any, inputs: Any, output: Any) -> Any:
        if not (torch.is_tensor(output) and output.is_floating_point()):
            return output
        digit = torch.finfo(torch.float16 if is_tf32 else output.dtype).eps
        return torch.addcmul(output, output, torch.randn_like(output), value=digit / 2)

    with contextlib.ExitStack() as hooks:
        for layer in model.modules():
            if layer._parameters and not isinstance(layer, torch.nn.Embedding):
                hooks.enter_context(layer.register_forward_hook(jitter))
        yield


def _has_tf32(device: torch.device) -> bool:
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return device.type == "cuda" and (precision == "tf32" if precision else matmul.allow_tf32)
