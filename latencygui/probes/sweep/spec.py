"""Defines what a sweep can go over, and checks what the user asks of it."""

import math
import os
from dataclasses import dataclass
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.generation import MOST_PROMPT_TOKENS, MOST_TOKENS
from latencygui.records.settings import Settings

Value = Any  # an int unless it has a fraction; as a `float`, `from_plain` would turn 4 into 4.0

MOST_VALUES = 64
DEFAULT_SECONDS = 10.0
LEVEL = 1.1  # figures within this factor count as level
RESIZE_INPUTS = ("batch", "size")  # the other variables are fields of Settings
CHANGE_REQUEST = ("prompt-tokens", "generate")
RAISE_THROUGHPUT = ("batch", "threads")  # the others can only raise the latency


@dataclass(frozen=True)
class Variable:
    """Describes one thing that a sweep can go over."""

    title: str
    phrase: str  # one value, as a sentence names it
    usual: str
    lowest: int
    highest: int
    setting: str | None = None  # the field of Settings that it sets


def _usual_threads() -> str:
    """Returns thread counts that double, up to all the cores."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = min(max(len(affinity(0)) if affinity else os.cpu_count() or 1, 2), 1024)
    return ",".join(map(str, sorted({*(2**n for n in range(cores.bit_length())), cores})))


VARIABLES = {
    "batch": Variable("Batch size", "batch {}", "1,2,4,8,16,32,64", 1, 10**12),
    "size": Variable("Input size", "size {}", "32,64,128,256,512", 1, 10**12),
    "threads": Variable("Threads", "{} threads", _usual_threads(), 1, 1024, "threads"),
    "idle-ms": Variable("Idle gap, ms", "a gap of {} ms", "0,1,5,20,100", 0, 60_000, "idle_ms"),
    "prompt-tokens": Variable(
        "Prompt tokens", "{} prompt tokens", "16,64,256,512", 1, MOST_PROMPT_TOKENS, "prompt_tokens"
    ),
    "generate": Variable("New tokens", "{} new tokens", "8,16,32,64", 1, MOST_TOKENS, "generate"),
}


@dataclass(frozen=True)
class SweepSpec:
    over: str  # a key of VARIABLES
    values: tuple[Value, ...]  # rising, and each once
    budget_ms: float | None
    axes: tuple[int, ...]
    seconds: float
    is_child: bool = False  # set for the process that runs the model


def format_value(value: float) -> str:
    return f"{value:.15g}"


def name_value(over: str, value: float) -> str:
    """Returns the value as a sentence names it, such as "batch 4"."""
    phrase = VARIABLES[over].phrase.format(format_value(value))
    return phrase.removesuffix("s") if value == 1 and phrase.startswith("1 ") else phrase


def check_request(over: str, settings: Settings) -> None:
    """Refuses a sweep that does not go with generating, or without it."""
    if over == "prompt-tokens" and not settings.generate:
        cure = "Set the new tokens, as with --generate 16; or sweep the size of a forward pass."
        raise Failure("usage", f"A prompt is for generating. {cure}")
    if over == "size" and settings.generate:
        cure = "Sweep its prompt tokens or its new tokens, or turn generating off."
        raise Failure("usage", f"A request has no one size. {cure}")


def parse_spec(
    over: str,
    values: str,
    budget_ms: float | None = None,
    axes: str = "",
    seconds: float = DEFAULT_SECONDS,
) -> SweepSpec:
    if over not in VARIABLES:
        cure = f"Choose from {', '.join(VARIABLES)}, as in batch=1,2,4."
        raise Failure("usage", f"A sweep cannot go over {over[:40]!r}. {cure}")
    for name, number in (("The latency budget", budget_ms), ("--seconds", seconds)):
        if number is not None and not 0 < number < math.inf:
            raise Failure("usage", f"{name} must be a number above 0, not {number:g}.")
    return SweepSpec(over, _parse_values(over, values), budget_ms, _parse_axes(over, axes), seconds)


def _parse_values(over: str, text: str) -> tuple[Value, ...]:
    variable, is_whole = VARIABLES[over], over != "idle-ms"
    example = f"Write them as in {variable.usual}."
    values: set[float] = set()
    for word in text.replace(",", " ").split():
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not variable.lowest <= value <= variable.highest or (is_whole and value % 1):
            raise Failure(
                "usage",
                f"The values of {over} must be {'whole numbers' if is_whole else 'numbers'} from "
                f"{variable.lowest} to {variable.highest:,}, not {word[:40]!r}. {example}",
            )
        values.add(value if value % 1 else int(value))
    if not values:
        raise Failure("usage", f"There are no values of {over} to try. {example}")
    if len(values) > MOST_VALUES:
        text = f"A sweep takes at most {MOST_VALUES} values, not {len(values)}. Give fewer."
        raise Failure("usage", text)
    return tuple(sorted(values))


def _parse_axes(over: str, text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if words and over not in RESIZE_INPUTS:
        raise Failure("usage", f"A sweep over {over} changes no axis. Leave the axes out.")
    if not all(word.isdecimal() and len(word) < 3 for word in words):
        cure = "Count them from 0, as in 1 or 2,3."
        raise Failure("usage", f"Cannot read the axes {text[:40]!r}. {cure}")
    axes = tuple(sorted(set(map(int, words))))
    if over == "batch" and len(axes) > 1:
        raise Failure("usage", "A batch lies along one axis. Name only that one.")
    return axes
