"""Reads a text or a WAV as the input of one forward pass, as a prompt is read for `generate()`."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.generation import Request
from latencygui.worker.runtimes.torch.inputs.arguments import Stored, Synthetic
from latencygui.worker.runtimes.torch.inputs.prompts import Prompter, read_sound
from latencygui.worker.runtimes.torch.inputs.sound import READ_WAV_CODE

_SOUND_INPUTS = ("input_features", "input_values")


def read_text(path: Path, model: Any, folder: str) -> dict[str, Stored]:
    """Returns the token ids and their mask, from the tokenizer that is saved with the model."""
    if getattr(model, "main_input_name", None) != "input_ids":
        raise Failure(
            "usage",
            f"{path.name} is a text, and this model comes with no tokenizer. If it takes tokens, "
            "save their ids in a .npy or .pt file, or give their shape, as in --input 1x128:int64.",
        )
    return _as_prompt(path, model, folder)


def read_wav(
    path: Path, model: Any, folder: str, like: Synthetic | None
) -> Stored | dict[str, Stored]:
    """Returns the features of the model's own extractor or, if it has none, the samples."""
    if getattr(model, "main_input_name", None) in _SOUND_INPUTS:
        return _as_prompt(path, model, folder)
    if like is not None and like.is_integer:
        raise Failure("usage", f"{path.name} is sound, and this model takes tokens. Give a text.")
    has_channel = like is not None and like.shape[1:-1] == (1,)
    steps = "[None, None]" if has_channel else "[None]"
    samples = torch.from_numpy(read_sound(path, None))
    code = f"torch.from_numpy(read_wav({str(path)!r}, None)){steps}"
    return Stored(samples[None, None] if has_channel else samples[None], code, setup=READ_WAV_CODE)


def _as_prompt(path: Path, model: Any, folder: str) -> dict[str, Stored]:
    cure = "Give the shape of its tokens, as in --input 1x128:int64."
    prompter = Prompter(model, folder or getattr(model, "name_or_path", ""), cure)
    prompt = prompter.plan(Request(0, prompt_file=str(path)), None, "")
    prompter.check_context(prompt.plan, 0)
    return {
        name: dataclasses.replace(stored, setup=prompt.code)
        for name, stored in prompt.plan.kwargs.items()
    }
