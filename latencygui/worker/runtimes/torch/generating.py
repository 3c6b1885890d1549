"""Turns a prepared model into a call of its own `generate()`, for an exact number of tokens."""

import dataclasses
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.generation import GeneratedText, Request
from latencygui.worker.runtimes.torch.inputs.arguments import Synthetic
from latencygui.worker.runtimes.torch.inputs.prompts import Prompt, Prompter
from latencygui.worker.runtimes.torch.prepared import Prepared

TAKE_GENERATE = "\nmodel = model.generate"
# These could end a request early, or make the library say each time that ours take precedence.
_OTHER_LIMITS = ("max_length", "max_time", "stop_strings")


def can_generate(model: Any) -> bool:
    check = getattr(type(model), "can_generate", None)
    return bool(check and hasattr(model, "generate") and hasattr(model, "config") and check())


def refuse_to_generate(model: Any, name: str) -> Failure:
    if can_generate(getattr(model, "_orig_mod", None)):
        cause = "is wrapped by torch.compile, and generate() would run the model inside, uncompiled"
        cure = "Compile its step instead: model.forward = torch.compile(model.forward)."
    elif can_generate(getattr(model, "get_base_model", lambda: None)()):
        cause = "is an adapter around the model that does"
        cure = "Open model.get_base_model(), which keeps the adapter's layers."
    elif hasattr(model, "main_input_name"):
        cause = "has no head that predicts a next token"
        cure = "Open a class such as ...ForCausalLM, or turn generating off."
    else:
        cause = "is not a transformers model with generate()"
        cure = "Turn generating off: if it calls generate() itself, its tokens are timed anyway."
    return Failure("usage", f"{name} cannot generate, since it {cause}. {cure}")


def as_request(
    prepared: Prepared, request: Request, prompt: Prompt, prompter: Prompter
) -> Prepared:
    model: Any = prepared.call
    options: dict[str, int | None] = {
        "min_new_tokens": request.new_tokens,
        "max_new_tokens": request.new_tokens,
    }
    settings = model.generation_config
    if settings.pad_token_id is None and settings.eos_token_id is not None:
        # This is the library's own choice, which it would announce in every request.
        end = settings.eos_token_id
        options["pad_token_id"] = end[0] if isinstance(end, list) else end
    options |= {key: None for key in _OTHER_LIMITS if getattr(settings, key, None)}
    options = {key: each for key, each in options.items() if key not in prompt.plan.kwargs}
    variants = [(args, {**kwargs, **options}) for args, kwargs in prepared.variants]
    workload = prepared.workload
    passed = [workload.arguments_code, *(f"{key}={value}" for key, value in options.items())]
    workload = dataclasses.replace(
        workload,
        setup_code=workload.setup_code + TAKE_GENERATE,
        arguments_code=", ".join(filter(None, passed)),
        new_tokens=request.new_tokens,
        audio_s=prompt.audio_s,
    )
    length = workload.inputs[0].shape[-1] if workload.inputs else 0
    # Any other prompt is the user's own data: a prompt file, an --input file, or their tensors.
    is_made_up = all(isinstance(each, Synthetic) for each in prompt.plan.leaves())
    is_private = not (is_made_up or prompt.is_typed)

    def decode(output: Any) -> GeneratedText | None:
        text = prompter.decode(output, length)
        return None if text is None else GeneratedText(text, is_private)

    return Prepared(model.generate, variants, workload, decode)
