"""Plans the inputs of `generate()` from a typed prompt, a text file, a WAV or a length."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.generation import Request
from latencygui.worker.runtimes.torch.failures import no_warnings, reported_as, require
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Stored, Synthetic
from latencygui.worker.runtimes.torch.inputs.configured import TOKENS, transformers_input
from latencygui.worker.runtimes.torch.inputs.sound import READ_WAV_CODE
from latencygui.worker.tokens.context import context_of, longest_answer

MOST_TEXT_BYTES, MOST_WAV_BYTES = 8_000_000, 200_000_000

# generate() works these out for each forward pass, or we set them.
_OF_A_STEP = frozenset(
    [
        "position_ids",
        "cache_position",
        "logits_to_keep",
        "return_dict",
        "labels",
        "inputs_embeds",
        "decoder_input_ids",
        "min_new_tokens",
        "max_new_tokens",
        "min_length",
        "max_length",
    ]
)


@dataclass(frozen=True)
class Prompt:
    plan: Arguments
    origin: str
    code: str = ""  # defines what the plan's stored tensors are read from
    audio_s: float | None = None
    is_typed: bool = False


class Prompter:
    """Makes prompts for one model, with the tokenizer and the extractor saved beside it."""

    def __init__(
        self, model: Any, folder: str, without_tokenizer: str = "Give a length: --prompt-tokens N."
    ) -> None:
        """`without_tokenizer` is the cure that is offered if the model has none."""
        self._model, self._folder, self._without_tokenizer = model, folder, without_tokenizer
        self._tokenizer: Any = None

    def plan(self, request: Request, usual: Arguments | None, origin: str) -> Prompt:
        """Follows the request's prompt or, if it has none, the model's `usual` inputs."""
        takes_text = self._model.main_input_name == "input_ids"
        if request.prompt_file and not takes_text:
            return self._from_sound(Path(request.prompt_file))
        if not takes_text and (request.prompt or request.prompt_tokens):
            text = f"{type(self._model).__name__} takes {self._model.main_input_name}, not a text."
            raise Failure("usage", f"{text} Give a speech model a WAV as its prompt file.")
        if request.prompt_file:
            return self._from_text_file(Path(request.prompt_file))
        if request.prompt:
            typed = self._from_text(request.prompt, repr(request.prompt), "from the prompt")
            return replace(typed, is_typed=True)
        length = request.prompt_tokens
        if usual and (encoded := usual.kwargs.get("encoder_outputs")) is not None:
            length = length or encoded[0].shape[1]  # A decoder's step has lost the prompt itself.
        elif usual and not length:
            return Prompt(_without_step(usual), origin)
        if takes_text:
            return self._of_length(length, request.new_tokens)
        if (plan := transformers_input(self._model, {})) is None:
            raise Failure("needs-input", "This model's input is not known. Give it with --input.")
        plan.kwargs.pop("decoder_input_ids", None)
        return Prompt(plan, "from the model's configuration")

    def check_context(self, plan: Arguments, new_tokens: int) -> None:
        ids = plan.kwargs.get("input_ids", plan.args[0] if plan.args else None)
        is_text = self._model.main_input_name == "input_ids" and hasattr(ids, "shape")
        length = ids.shape[-1] if ids is not None and is_text else 0
        context = context_of(self._model)
        if self._model.config.is_encoder_decoder:
            if (most := longest_answer(self._model)) and new_tokens > most:
                text = f"This model's decoder has room for {most:,} tokens, not {new_tokens:,}."
                raise Failure("usage", f"{text} Generate fewer.")
            new_tokens = 0
        if context and new_tokens >= context:
            text = f"{new_tokens:,} new tokens leave no room for a prompt in this model's context"
            raise Failure("usage", f"{text} of {context:,}. Generate fewer.")
        if context and length + new_tokens > context:
            more = f" and {new_tokens:,} new ones are" if new_tokens else " is"
            cure = f"Shorten the prompt to {context - new_tokens:,}"
            cure = f"{cure}, or generate fewer" if new_tokens else cure
            raise Failure(
                "usage",
                f"A prompt of {length:,} tokens{more} past this model's context of {context:,}. "
                f"{cure}.",
            )

    def decode(self, output: Any, prompt_tokens: int) -> str | None:
        """Returns the text of the first row's new tokens, if there is a tokenizer."""
        ids = getattr(output, "sequences", output)[0]
        try:
            tokenizer = self._load_tokenizer()
        except Failure:
            return None
        skipped = 0 if self._model.config.is_encoder_decoder else prompt_tokens
        return str(tokenizer.decode(ids[skipped:].tolist(), skip_special_tokens=True))

    def _of_length(self, length: int | None, new_tokens: int) -> Prompt:
        config = self._model.config
        room = (context_of(self._model) or 10**9) - (0 if config.is_encoder_decoder else new_tokens)
        shape = (1, length or max(1, min(TOKENS, room)))
        ids = Synthetic(shape, torch.int64, below=config.get_text_config().vocab_size)
        mask = Synthetic(shape, torch.int64, "ones")
        return Prompt(Arguments((), {"input_ids": ids, "attention_mask": mask}), "random tokens")

    def _from_text_file(self, path: Path) -> Prompt:
        cure = "Save it as UTF-8 text."
        _check_file(path, MOST_TEXT_BYTES)
        if path.suffix.lower() == ".wav":
            text = f"{type(self._model).__name__} takes text, and {path.name} is sound."
            raise Failure("usage", f"{text} Choose a speech model, or a text file.")
        with reported_as("usage", f"{path.name} is not UTF-8 text", cure):
            text = path.read_text("utf-8-sig")
        if "\0" in text:
            raise Failure("usage", f"{path.name} is not UTF-8 text. {cure}")
        code = f"open({str(path)!r}, encoding='utf-8-sig').read()"
        return self._from_text(text, code, f"from {path.name}")

    def _from_text(self, text: str, code: str, origin: str) -> Prompt:
        tokenizer = self._load_tokenizer()
        most = getattr(self._model, "cuts_text_at", None)  # as sentence-transformers does
        cut = {"truncation": True, "max_length": most} if most else {}
        encoded = tokenizer(text, return_tensors="pt", verbose=False, **cut)
        if not text or not encoded["input_ids"].numel():
            raise Failure("usage", "The prompt is empty. Write something, or give a length.")
        names = [name for name in ("input_ids", "attention_mask") if name in encoded]
        stored = {name: Stored(encoded[name], f"prompt[{name!r}]") for name in names}
        options = "".join(f", {key}={value}" for key, value in cut.items())
        origin += ", without the chat template" if tokenizer.chat_template else ""
        lines = [
            "import transformers",
            f"tokenizer = transformers.AutoTokenizer.from_pretrained({self._folder!r})",
            f"prompt = tokenizer({code}, return_tensors='pt'{options})",
        ]
        return Prompt(Arguments((), stored), origin, "\n".join(lines))

    def _from_sound(self, path: Path) -> Prompt:
        name = self._model.main_input_name
        cure = "Put its preprocessor_config.json beside it, or give its input with --input."
        with reported_as("usage", "This model has no extractor for sound", cure):
            extractor = self._load("AutoFeatureExtractor")
            rate = extractor.sampling_rate
        most = getattr(extractor, "n_samples", None)
        most_s = most and most // rate + 1  # The extra second shows whether there is more.
        sound = read_sound(path, rate, most_s)
        heard = min(len(sound), most or len(sound))
        part = f"the first {heard / rate:g} s of " if heard < len(sound) else ""
        features = extractor(sound, sampling_rate=rate, return_tensors="pt")[name]
        lines = [
            "import transformers\n",
            READ_WAV_CODE,
            f"extractor = transformers.AutoFeatureExtractor.from_pretrained({self._folder!r})",
            f"sound = read_wav({str(path)!r}, {rate}, {most_s})",
            f"prompt = extractor(sound, sampling_rate={rate}, return_tensors='pt')",
        ]
        plan = Arguments((), {name: Stored(features, f"prompt[{name!r}]")})
        return Prompt(plan, f"from {part}{path.name}", "\n".join(lines), heard / rate)

    def _load_tokenizer(self) -> Any:
        if self._tokenizer is None:
            what, cure = "This model has no tokenizer beside it", self._without_tokenizer
            if not self._folder:
                raise Failure("usage", f"{what}, since it was not loaded from a folder. {cure}")
            with reported_as("usage", what, cure):
                tokenizer = self._load("AutoTokenizer")
            # Without its files, transformers makes one that knows only the special tokens.
            if len(tokenizer) < 2 * len(tokenizer.all_special_ids) + 2:
                raise Failure("usage", f"{what}. {cure}")
            self._tokenizer = tokenizer
        return self._tokenizer

    def _load(self, kind: str) -> Any:
        maker = getattr(require("transformers", "A prompt"), kind)
        return maker.from_pretrained(self._folder, local_files_only=True, trust_remote_code=False)


def read_sound(path: Path, rate: int | None, most_s: int | None = None) -> Any:
    """Returns a WAV's samples as one channel, at that `rate` or else at its own."""
    _check_file(path, MOST_WAV_BYTES)
    variables: dict[str, Any] = {}
    exec(READ_WAV_CODE, variables)
    cure = "Convert it, as with: ffmpeg -i FILE -c:a pcm_s16le speech.wav"
    with path.open("rb") as file:
        if file.read(12)[8:] != b"WAVE":
            raise Failure("usage", f"{path.name} is not a WAV. {cure}")
    with reported_as("usage", f"{path.name} is a WAV that cannot be read", cure), no_warnings():
        sound = variables["read_wav"](path, rate, most_s)
    if not len(sound):
        raise Failure("usage", f"{path.name} holds no sound. Record it again.")
    return sound


def _without_step(own: Arguments) -> Arguments:
    """Turns what the user passes to a forward pass into what generate() takes."""
    if len(own.args) > 1:
        text = "generate() takes only the prompt by position."
        raise Failure("usage", f"{text} Give the inputs as a dict, as a tokenizer does.")
    kept = {
        key: value
        for key, value in own.kwargs.items()
        if key not in _OF_A_STEP and isinstance(value, torch.Tensor | int | float | str)
    }
    return own if len(kept) == len(own.kwargs) else Arguments(own.args, kept)


def _check_file(path: Path, most_bytes: int) -> None:
    if not path.is_file():
        raise Failure("usage", f"There is no prompt file {path}. Check its name.")
    if path.stat().st_size > most_bytes:
        raise Failure("usage", f"{path.name} is over {most_bytes // 10**6} MB. Give a part of it.")
