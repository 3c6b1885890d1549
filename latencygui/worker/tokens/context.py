"""Reads from a model's configuration how many tokens it is made for."""

from typing import Any

# Each family of models has its own name for it.
_CONTEXT = ("max_position_embeddings", "max_seq_len")
_STRETCHED_ROPES = ("linear", "dynamic", "yarn")
_START_TOKENS = 4  # Whisper's decoder begins with that many.


def context_of(model: Any) -> int | None:
    """Returns the limit of an encoder's prompt, or of a decoder's prompt and answer together."""
    config = model.config
    if config.model_type == "rwkv":  # Its state has no positions. That is the length of training.
        return None
    if config.is_encoder_decoder and hasattr(config, "encoder"):
        return _positions(config.encoder)
    embeddings = getattr(getattr(model, "base_model", None), "embeddings", None)
    table = getattr(embeddings, "position_embeddings", None)
    # RoBERTa counts its positions on from the padding's.
    if table is not None and getattr(table, "padding_idx", None) is not None:
        return int(table.num_embeddings - table.padding_idx - 1)
    name = (
        "max_encoder_position_embeddings" if config.is_encoder_decoder else "max_target_positions"
    )
    return _positions(config.get_text_config(), name)


def longest_answer(model: Any) -> int | None:
    """Returns how many tokens the decoder of an encoder-decoder has room for."""
    config = model.config.get_text_config()
    if targets := first_count(config, ("max_target_positions",)):
        return targets - _START_TOKENS
    positions = _positions(config, "max_decoder_position_embeddings")
    return positions and positions - 1


def first_count(config: Any, names: tuple[str, ...]) -> int | None:
    values = (getattr(config, name, None) for name in names)
    return next((each for each in values if isinstance(each, int) and each > 0), None)


def _positions(config: Any, *other_names: str) -> int | None:
    positions = first_count(config, (*_CONTEXT, *other_names))
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    if positions and rope.get("rope_type", rope.get("type")) in _STRETCHED_ROPES:
        # People add this for long texts, and leave the stated length as it was.
        original = rope.get("original_max_position_embeddings") or positions
        return max(positions, int(original * (rope.get("factor") or 1)))
    return positions
