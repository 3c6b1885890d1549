"""Reads a request's size, its cache and the weights that a token needs from its steps."""

import re
from collections.abc import Iterator
from typing import Any

from latencygui.records.generation import Decoding
from latencygui.records.observations import Padding

# Cross-attention's keys and values are worked out once, in the prefill.
_USED_ONCE = re.compile(r"(encoder_attn|EncDecAttention|cross_attn)\.[kv](_proj)?\.")
_OTHER_TOWERS = re.compile(r"(^|\.)(vision_\w+|visual|audio_\w+|multi_modal_projector)\.")
_DEEPEST_CACHE = 6


class Description:
    """Keeps no large tensor of the request, which would then outlive it."""

    def __init__(self, model: Any, outputs: Any, arguments: dict[str, Any]) -> None:
        """Takes what the prefill was given, and what it gave."""
        self._model, self._rows = model, len(outputs["logits"])
        self._mask, self._uses_cache = arguments.get("attention_mask"), arguments.get("use_cache")
        encoded = arguments.get("encoder_outputs")
        self._encoded_length = None if encoded is None else encoded[0].shape[1]
        self._cache_bytes = 0

    def follow(self, outputs: Any) -> None:
        caches = [outputs.get(name) for name in ("past_key_values", "cache_params")]
        tensors = {id(each): each for each in _tensors_in(caches, _DEEPEST_CACHE)}
        self._cache_bytes = sum(each.nbytes for each in tensors.values())

    def decoding(self, decoder_prompt_tokens: int) -> Decoding:
        model, length = self._model, self._encoded_length or decoder_prompt_tokens or None
        waiting = [each for each in model.parameters() if each.is_meta]
        places = {str(place) for place in (getattr(model, "hf_device_map", None) or {}).values()}
        return Decoding(
            batch=max(1, self._rows // (model.generation_config.num_beams or 1)),
            prompt_tokens=length if model.main_input_name == "input_ids" else None,
            context=context_of(model),
            uses_cache=self._uses_cache is not False,
            cache_bytes=self._cache_bytes or None,
            step_bytes=step_bytes(model),
            offloaded=tuple(sorted(places & {"cpu", "disk"}) or ["cpu or disk"]) if waiting else (),
            offloaded_bytes=sum(each.nbytes for each in waiting),
        )

    def padding(self) -> Padding | None:
        return find_padding(self._mask) if self._model.main_input_name == "input_ids" else None


def context_of(model: Any) -> int | None:
    """Returns how many positions the model is made for, if it has a limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or None


def step_bytes(model: Any) -> int:
    """Counts the weights that one more token must read. A table gives only one row."""
    config = model.config.get_text_config()
    experts = getattr(config, "num_local_experts", None) or getattr(config, "num_experts", None)
    experts = experts or getattr(config, "n_routed_experts", None) or 1
    used_share = min(1, (getattr(config, "num_experts_per_tok", None) or experts) / experts)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else None
    skipped = set(encoder.modules()) if encoder is not None else set()
    read: dict[int, float] = {}
    for path, module in model.named_modules():
        if module in skipped or hasattr(module, "num_embeddings"):
            continue
        if not (_USED_ONCE.search(f"{path}.") or _OTHER_TOWERS.search(f"{path}.")):
            share = used_share if ".experts." in f"{path}." else 1
            read |= {id(each): each.nbytes * share for each in module.parameters(recurse=False)}
    return round(sum(read.values()))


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
        parts = (
            value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
        )
        for part in parts:
            yield from _tensors_in(part, depth - 1)
