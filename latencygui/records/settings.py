"""Defines the settings of a run, and the table from which widgets, flags and columns follow."""

from __future__ import annotations

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from latencygui.records.errors import Failure
from latencygui.records.generation import MOST_PROMPT_TOKENS, MOST_TOKENS, Request
from latencygui.records.inputs import FLOATING_DTYPES, parse_input
from latencygui.records.speedups import ordered_speedups

DTYPES = FLOATING_DTYPES  # A model can run as any of these.
DEVICE_PATTERN = re.compile(r"cpu|cpu-queue|mps|(cuda|xpu)(:\d{1,3})?")


@dataclass(frozen=True)
class Option:
    key: str
    flag: str
    label: str
    help: str
    kind: Literal["switch", "int", "float"] = "switch"
    code: str = ""  # the line of Python that it stands for
    shortcut: str = ""  # only the four main toggles have one
    lowest: float = 0
    highest: float = 0


OPTIONS = (
    Option(
        "synchronize",
        "--sync",
        "synchronize",
        "Wait for the device before starting and before stopping the stopwatch.",
        code="torch.cuda.synchronize()",
        shortcut="1",
    ),
    Option(
        "cuda_events",
        "--events",
        "CUDA events",
        "Let the device stamp the start and the end of each call.",
        code="start.record(); …; end.record()",
        shortcut="2",
    ),
    Option(
        "cudnn_benchmark",
        "--cudnn-benchmark",
        "cudnn.benchmark",
        "Let cuDNN try its algorithms on each new shape and keep the fastest.",
        code="cudnn.benchmark = True",
        shortcut="3",
    ),
    Option(
        "empty_cache",
        "--empty-cache",
        "empty_cache",
        "Give cached device memory back after the stopwatch has stopped.",
        code="torch.cuda.empty_cache()",
        shortcut="4",
    ),
    Option(
        "read_output",
        "--read-output",
        "read output",
        "Read one value of the output after the stopwatch has stopped.",
    ),
    Option("feedback", "--feedback", "feedback", "Use each output as the next call's input."),
    Option("grad", "--grad", "gradients", "Record gradients, as without torch.no_grad()."),
    Option(
        "idle_ms",
        "--idle-ms",
        "idle ms",
        "Sleep this many milliseconds between calls.",
        kind="float",
        highest=600_000,
    ),
    Option(
        "vary_shapes",
        "--vary-shapes",
        "shapes",
        "Cycle through this many input sizes.",
        kind="int",
        highest=256,
    ),
    Option(
        "threads",
        "--threads",
        "threads",
        "The number of threads that torch may use on the CPU.",
        kind="int",
        lowest=1,
        highest=1024,
    ),
)
TOGGLES = tuple(option for option in OPTIONS if option.shortcut)
TOKEN_OPTIONS = (
    Option(
        "generate",
        "--generate",
        "new tokens",
        "Time the model's own generate() for exactly this many tokens.",
        kind="int",
        highest=MOST_TOKENS,
    ),
    Option(
        "prompt_tokens",
        "--prompt-tokens",
        "prompt tokens",
        "Generate from this many random tokens.",
        kind="int",
        lowest=1,
        highest=MOST_PROMPT_TOKENS,
    ),
    Option(
        "fresh_lengths",
        "--fresh-lengths",
        "fresh lengths",
        "Also time prompt lengths that the model has not met, as real traffic has.",
    ),
)
_PROMPT_NAMES = {
    "prompt": "a typed text",
    "prompt_file": "a prompt file",
    "prompt_tokens": "a number of tokens",
    "inputs": "an input",
}
PROMPTS = ("prompt", "prompt_file", "prompt_tokens")
NO_REQUEST: dict[str, Any] = {"generate": 0, **dict.fromkeys(PROMPTS), "fresh_lengths": False}


def with_one_prompt(changes: dict[str, Any]) -> dict[str, Any]:
    """Adds the changes that let a new prompt, or a new input, replace the one before."""
    cleared = {**dict.fromkeys(PROMPTS), "inputs": ()}
    return cleared | changes if any(map(changes.get, cleared)) else changes


@dataclass(frozen=True)
class Settings:
    """Says how to run. None leaves a choice to the model or torch, and a run fills it in."""

    device: str | None = None
    synchronize: bool = True
    cuda_events: bool = True
    cudnn_benchmark: bool | None = None
    empty_cache: bool = False
    read_output: bool = False
    feedback: bool | None = None
    idle_ms: float = 0.0
    vary_shapes: int = 0
    inputs: tuple[str, ...] = ()
    dtype: str | None = None
    threads: int | None = None
    grad: bool | None = None
    speedups: tuple[str, ...] = ()  # keys of SPEEDUPS
    generate: int = 0  # new tokens; with none, a call is one forward pass
    prompt: str | None = None
    prompt_file: str | None = None
    prompt_tokens: int | None = None
    fresh_lengths: bool = False

    @property
    def request(self) -> Request | None:
        if not self.generate:
            return None
        return Request(self.generate, self.prompt, self.prompt_file, self.prompt_tokens)

    def check(self) -> Settings:
        """Returns the settings with their speed-ups in order, or raises `Failure`."""
        if self.device is not None and not DEVICE_PATTERN.fullmatch(self.device):
            cure = "Choose cpu, cuda, cuda:N, mps, xpu or cpu-queue."
            raise Failure("usage", f"There is no device called {self.device!r}. {cure}")
        if self.dtype is not None and self.dtype not in DTYPES:
            cure = f"Choose {', '.join(DTYPES)}."
            raise Failure("usage", f"A model cannot run as {self.dtype!r}. {cure}")
        for option in (*OPTIONS, *TOKEN_OPTIONS):
            value = getattr(self, option.key)
            if value is not None or getattr(Settings, option.key) is not None:
                _check_option(option, value)
        for text in self.inputs:
            parse_input(text)
        self._check_request()
        return dataclasses.replace(self, speedups=ordered_speedups(self.speedups))

    def _check_request(self) -> None:
        for key in ("prompt", "prompt_file"):
            if (text := getattr(self, key)) is not None and not (isinstance(text, str) and text):
                raise Failure("usage", f"{key} must be text that is not empty, not {text!r}.")
        given = [key for key in (*PROMPTS, "inputs") if getattr(self, key)]
        if set(given) - {"inputs"} and not self.generate:
            raise Failure("usage", "A prompt is for generating. Add --generate N.")
        if len(given) > 1:
            first, second = (_PROMPT_NAMES[key] for key in given[:2])
            raise Failure("usage", f"Both {first} and {second} give the prompt. Drop one.")
        if self.generate and (self.feedback or self.vary_shapes > 1):
            text = "A request takes neither feedback nor several shapes."
            raise Failure("usage", f"{text} Turn those off; fresh lengths try other prompts.")


@dataclass(frozen=True)
class Limits:
    """Says when a run ends by itself. `seconds` counts from the end of the first call."""

    iterations: int | None = None
    seconds: float | None = None
    until_precise: bool = False
    timeout_s: float = 600.0

    @classmethod
    def for_command(cls, iterations: int | None, seconds: float | None, timeout_s: float) -> Limits:
        if iterations is not None and not (_is_whole(iterations) and iterations >= 1):
            raise Failure("usage", f"iterations must be a whole number from 1, not {iterations!r}.")
        for name, value in (("seconds", seconds), ("timeout", timeout_s)):
            if value is not None and not (_is_number(value) and value > 0):
                raise Failure("usage", f"{name} must be a number above 0, not {value!r}.")
        if iterations is None and seconds is None:
            return cls(seconds=10.0, until_precise=True, timeout_s=timeout_s)
        return cls(iterations, seconds, timeout_s=timeout_s)


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def _is_number(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else _is_whole(value)


def _check_option(option: Option, value: Any) -> None:
    if option.kind == "switch":
        is_valid, wanted = isinstance(value, bool), "True or False"
    else:
        fits, noun = (_is_whole, "whole number") if option.kind == "int" else (_is_number, "number")
        is_valid = fits(value) and option.lowest <= value <= option.highest
        wanted = f"a {noun} from {option.lowest:g} to {option.highest:g}"
    if not is_valid:
        raise Failure("usage", f"{option.key} must be {wanted}, not {value!r}.")
