"""Reads a request's size, its cache and the weights that a token needs from its steps."""

import re
from collections.abc import Iterator
from typing import Any

from latencygui.records.generation import Decoding
from latencygui.records.observations import Padding
from latencygui.worker.tokens.context import context_of, first_count

# Cross-attention's keys and values are worked out once, in the prefill.
_USED_ONCE = re.compile(r"(encoder_attn|EncDecAttention|cross_attn)\.[kv](_proj)?\.")
_OTHER_TOWERS = re.compile(r"(^|\.)(vision_\w+|visual|audio_\w+|multi_modal_projector)\.")
_CACHES = ("cache", "past_key_values", "cache_params")
_DEEPEST_CACHE = 6
# Each family of models has its own name for these.
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
_USED_EXPERTS = ("num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k")


class Description:
    """Keeps no large tensor of the request, which would then outlive it."""

    def __init__(self, model: Any, settings: Any) -> None:
        """Takes the request's own settings, in which its arguments have replaced the model's."""
        self._model, self._beams = model, settings.num_beams or 1
        self._uses_cache = settings.use_cache
        self._mask: Any = None
        self._rows = self._cache_bytes = 0

    def follow(self, outputs: Any, arguments: dict[str, Any]) -> None:
        """Takes what a step gave, and what it was given."""
        if not self._rows:
            self._rows = len(outputs["logits"]) // self._beams
            self._mask = arguments.get("attention_mask")
            self._uses_cache = arguments.get("use_cache")
        # Asking for an older name would print a warning in the user's script.
        caches = [value for name, value in outputs.items() if name in _CACHES]
        tensors = {id(each): each for each in _tensors_in(caches, _DEEPEST_CACHE)}
        self._cache_bytes = sum(each.nbytes for each in tensors.values())

    def decoding(self, rows: int, prompt_tokens: int, detects_language: bool) -> Decoding:
        """`rows` are those of the stopping criteria, which also see each beam's candidates."""
        model = self._model
        waiting = [each for each in model.parameters() if each.is_meta]
        places = {str(place) for place in (getattr(model, "hf_device_map", None) or {}).values()}
        return Decoding(
            batch=(self._rows or None) if self._beams > 1 else rows,
            prompt_tokens=(prompt_tokens or None) if model.main_input_name == "input_ids" else None,
            context=context_of(model),
            uses_cache=self._uses_cache is not False,
            cache_bytes=self._cache_bytes or None,
            step_bytes=step_bytes(model),
            offloaded=tuple(sorted(places & {"cpu", "disk"}) or ["cpu or disk"]) if waiting else (),
            offloaded_bytes=sum(each.nbytes for each in waiting),
            detects_language=detects_language,
        )

    def padding(self) -> Padding | None:
        return find_padding(self._mask) if self._model.main_input_name == "input_ids" else None


def step_bytes(model: Any) -> int:
    """Counts the weights that one more token must read. A table gives only one row."""
    config = model.config.get_text_config()
    experts = first_count(config, _EXPERTS) or 1
    used_share = min(1, (first_count(config, _USED_EXPERTS) or 1) / experts)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else None
    skipped = set(encoder.modules()) if encoder is not None else set()
    read: dict[int, float] = {}
    for path, module in model.named_modules():
        if module in skipped or hasattr(module, "num_embeddings"):
            continue
        if not (_USED_ONCE.search(f"{path}.") or _OTHER_TOWERS.search(f"{path}.")):
            for weight in module.parameters(recurse=False):
                is_stack = weight.ndim == 3 and hasattr(module, "num_experts")
                is_picked = is_stack or ".experts." in f"{path}."
                read[id(weight)] = _stored_bytes(weight) * (used_share if is_picked else 1)
            read[id(module)] = _packed_bytes(module)
    return round(sum(read.values()))


def _stored_bytes(weight: Any) -> int:
    """Looks inside a quantized tensor, which claims the size of the one that it stands for."""
    if not hasattr(weight, "__tensor_flatten__"):
        return int(weight.nbytes)
    return sum(_stored_bytes(getattr(weight, name)) for name in weight.__tensor_flatten__()[0])


def _packed_bytes(module: Any) -> int:
    """Counts the weights of a quantized layer that are not among its parameters."""
    if hasattr(module, "_packed_params") and hasattr(module, "in_features"):
        return int(module.in_features * module.out_features * module._packed_params.dtype.itemsize)
    buffers = dict(module.named_buffers(recurse=False))
    return sum(each.nbytes for each in buffers.values()) if "qweight" in buffers else 0


def find_padding(mask: Any) -> Padding | None:
    """Counts the positions that a mask of ones and zeros hides at the ends of its rows."""
    if getattr(mask, "ndim", 0) != 2 or not mask.numel():
        return None
    mask = mask.detach().cpu()
    shown = mask == 1
    if not (shown | (mask == 0)).all() or (shown[:, 1:] != shown[:, :-1]).sum(1).max() > 1:
        return None
    lengths = shown.sum(1)
    return Padding(mask.numel(), int(lengths.sum()), mask.shape[1], int(lengths.max()))


def _tensors_in(value: Any, depth: int) -> Iterator[Any]:
    if hasattr(value, "data_ptr"):
        yield value
    elif depth and not isinstance(value, type):
        held = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", {})
        parts = held.values() if isinstance(held, dict) else held
        for part in parts:
            yield from _tensors_in(part, depth - 1)
