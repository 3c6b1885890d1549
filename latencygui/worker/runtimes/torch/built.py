"""Holds what every kind of source is turned into, before it meets a device."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.load_steps import Steps

Progress = Callable[[str], None]

SEED_CODE = "torch.manual_seed(0)\n"


@dataclass(frozen=True)
class ScriptState:
    """Says how a script calls the model that was caught in it. A run follows that by default."""

    first_folder: Path  # the working folder before the script ran
    grad: bool
    inference: bool
    cudnn_benchmark: bool
    threads: int
    has_run: bool  # the model has had its first call


@dataclass
class Built:
    model: Any  # a module or another callable
    name: str
    code: str  # defines `model`, and `inputs` where `own_inputs` is set
    architecture: str = ""
    notes: list[str] = field(default_factory=list)
    random_weights: bool = False
    arch_choices: tuple[str, ...] = ()
    fits: tuple[str, ...] = ()
    weights: str | None = None
    weights_choices: tuple[str, ...] = ()
    parameters: int | None = None  # where model.parameters() misses some
    feedback: bool = False
    cpu_only: bool = False
    compiled_for: str = ""  # the kind of device, if it is an AOTInductor package
    # This is the dtype of a state_dict. The model that received it may hold another one.
    file_dtype: torch.dtype | None = None
    fixed_dtype: torch.dtype | None = None  # set where the weights cannot be converted
    # This makes the model for a device, where `Module.to` would leave its constants behind.
    rebuild: Callable[[torch.device], Any] | None = None

    own_inputs: Any = None  # a tensor, a tuple, a dict or `Arguments`
    usual_inputs: Arguments | None = None  # as a library, a configuration or a file has them
    usual_inputs_on: dict[str, Arguments] = field(default_factory=dict)  # exceptions, by device
    input_origin: str = ""  # of the own or the usual inputs

    steps: Steps | None = None  # None where `code` does nothing but construct the model
    script: ScriptState | None = None
    folder: str = ""  # where its tokenizer would be


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Does what SEED_CODE does on the CPU, without disturbing the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def run_recipe(code: str) -> Any:
    """Builds a model from our own source text, so that the code shown is the code that ran."""
    variables: dict[str, Any] = {"torch": torch}
    with seeded():
        exec(code, variables)
    return variables["model"]
