"""Reads the input that a model of a known library is configured for."""

import inspect
from typing import Any

import torch

from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic

TOKENS = 128
_AUDIO_SAMPLES = 16_000
_PROMPT_TOKENS = 77  # Stable Diffusion pads every prompt to this.
_TIME_IDS = 6  # SDXL is told two sizes and a corner.


def example_input(model: Any) -> Arguments | None:
    """Returns an input like the `example_input_array` that Lightning's modules may have."""
    example = getattr(model, "example_input_array", None)
    plan = Arguments.of(tuple(example) if isinstance(example, list) else example)
    return plan.map(Synthetic.like) if plan.leaves() else None


def configured_input(model: Any) -> Arguments | None:
    """Returns the input of a library's model that came unnamed, in a pickle or from a factory."""
    home = type(getattr(model, "_orig_mod", model)).__module__
    if home.startswith("transformers.") and hasattr(model, "main_input_name"):
        return transformers_input(model, {})
    if home.startswith("torchvision.models.detection.") and hasattr(model, "transform"):
        return _detector_input(model)
    if home.startswith("diffusers.") and hasattr(model, "config"):
        return _diffusers_input(getattr(model, "_orig_mod", model))
    if home.startswith("timm.models.") and hasattr(model, "pretrained_cfg"):
        size = getattr(getattr(model, "patch_embed", None), "img_size", None)
        return timm_input(model, {"img_size": size})
    return None


def timm_input(model: Any, options: dict[str, Any]) -> Arguments:
    channels, *size = model.pretrained_cfg.get("input_size") or (3, 224, 224)
    if chosen := options.get("img_size"):
        size = [chosen, chosen] if isinstance(chosen, int) else list(chosen)
    channels = options.get("in_chans") or getattr(model, "in_chans", channels)
    return Arguments((Synthetic((1, channels, *size)),))


def torchvision_input(model: Any, name: str, task: str) -> Arguments:
    from torchvision.models import get_model_weights

    if task == "detection":
        return _detector_input(model)
    if task == "optical flow":
        return Arguments((Synthetic((1, _channels(model), 520, 960), fill="uniform"),) * 2)
    preset = get_model_weights(name).DEFAULT.transforms.keywords
    side = getattr(model, "image_size", None) or preset.get("crop_size") or preset["resize_size"]
    size = (side, side) if isinstance(side, int) else tuple(side)
    frames = (32 if name.startswith("swin3d") else 16,) if task == "video" else ()
    return Arguments((Synthetic((1, _channels(model), *frames, *size)),))


def _detector_input(model: Any) -> Arguments:
    """Returns a batch, which serves as the list of images that the model resizes itself."""
    size = model.transform.fixed_size or (480, 640)
    return Arguments((Synthetic((1, _channels(model), *size), fill="uniform"),))


def _channels(model: Any) -> int:
    convolutions = (layer for layer in model.modules() if hasattr(layer, "kernel_size"))
    return next((int(each.in_channels) for each in convolutions if hasattr(each, "in_channels")), 3)


def transformers_input(model: Any, preprocessor: dict[str, Any]) -> Arguments | None:
    config, takes = model.config, inspect.signature(model.forward).parameters
    names = [model.main_input_name]
    # CLIP and its kin compare a text with an image, and need both.
    has_both = hasattr(config, "vision_config") and hasattr(config, "text_config")
    if has_both and not model.can_generate():
        names = [name for name in ("input_ids", "pixel_values") if name in takes]
    try:
        inputs = {name: _transformers_argument(name, model, preprocessor) for name in names}
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    # These heads make the decoder's input from the encoder's.
    has_own_start = type(model).__name__.endswith(("Classification", "QuestionAnswering"))
    is_seq2seq = getattr(config, "is_encoder_decoder", False) and "decoder_input_ids" in takes
    if is_seq2seq and not has_own_start:
        inputs["decoder_input_ids"] = Synthetic((1, 1), torch.int64, below=2)
    return Arguments((), inputs) if inputs else None


def _transformers_argument(name: str, model: Any, preprocessor: dict[str, Any]) -> Synthetic:
    config = model.config
    if name == "input_ids":
        text = getattr(config, "text_config", None) or config
        positions = getattr(text, "max_position_embeddings", None) or 0
        # RoBERTa and its kin count positions from after the padding id.
        start = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)
        usable = positions - (0 if start is None else start + 1)
        length = min(TOKENS, usable) if usable > 0 else TOKENS
        choices = (2,) if type(model).__name__.endswith("MultipleChoice") else ()
        eos = getattr(text, "eos_token_id", None)
        # BART's classifier looks for the end token, and fails without one.
        needs_end = config.is_encoder_decoder and type(model).__name__.endswith("Classification")
        below = eos + 1 if needs_end and isinstance(eos, int) else text.vocab_size
        return Synthetic((1, *choices, length), torch.int64, below=below)
    if name == "pixel_values":
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None)
        vision = vision or config
        frames = (vision.num_frames,) if hasattr(vision, "num_frames") else ()
        channels = getattr(vision, "num_channels", 3)
        return Synthetic((1, *frames, channels, *_image_size(vision, preprocessor)))
    if name == "input_features":
        return Synthetic((1, config.num_mel_bins, 2 * config.max_source_positions))
    if name == "input_values" and hasattr(config, "num_mel_bins"):  # It takes a spectrogram.
        return Synthetic((1, config.max_length, config.num_mel_bins))
    if name == "input_values":
        return Synthetic((1, _AUDIO_SAMPLES))
    raise KeyError(name)


def _image_size(config: Any, preprocessor: dict[str, Any]) -> tuple[int, int]:
    # The preprocessor knows best: DINOv2 crops to 224, though its config says 518.
    crop = preprocessor.get("crop_size") if preprocessor.get("do_center_crop", True) else None
    size: Any = crop or preprocessor.get("size") or getattr(config, "image_size", None) or 224
    if isinstance(size, dict):
        side = size.get("shortest_edge") or size.get("longest_edge")
        size = (size.get("height", side), size.get("width", side))
    height, width = (size, size) if isinstance(size, int) else size
    return int(height), int(width)


def _diffusers_input(model: Any) -> Arguments | None:
    name, config = type(model).__name__, model.config
    size = config.get("sample_size")
    if not size or not config.get("in_channels"):
        return None
    sides = (size, size) if isinstance(size, int) else tuple(size)
    inputs: dict[str, Any] = {"sample": Synthetic((1, config["in_channels"], *sides))}
    if name in ("AutoencoderKL", "VQModel"):
        return Arguments((), inputs)
    inputs["timestep"] = Synthetic((1,), torch.int64, "ones")
    if config.get("num_class_embeds"):
        inputs["class_labels"] = Synthetic((1,), torch.int64, below=config["num_class_embeds"])
    if name == "UNet2DModel":
        return Arguments((), inputs)
    width = config.get("encoder_hid_dim") or config.get("cross_attention_dim")
    if name != "UNet2DConditionModel" or not isinstance(width, int):
        return None
    inputs["encoder_hidden_states"] = Synthetic((1, _PROMPT_TOKENS, width))
    if config.get("addition_embed_type") == "text_time":
        times = _TIME_IDS * config["addition_time_embed_dim"]
        inputs["added_cond_kwargs"] = {
            "text_embeds": Synthetic((1, config["projection_class_embeddings_input_dim"] - times)),
            "time_ids": Synthetic((1, _TIME_IDS)),
        }
    return Arguments((), inputs)
