"""Describes what the user asked to measure, and what the loader made of it."""

from dataclasses import dataclass

from latencygui.records.errors import Failure

LIVE_SOURCE = "<live object>"  # stands for the model that `measure` or `explore` was given
TORCH, ONNX_RUNTIME = RUNTIMES = ("torch", "onnxruntime")


@dataclass(frozen=True)
class ModelRequest:
    source: str
    arch: str | None = None
    weights: str | None = None  # which set of weights inside a checkpoint, such as "ema"
    trust: bool = False
    remember: bool = False  # keep this consent and architecture for the next time
    # This chooses among `ModelInfo.fits`. Without it, weights that have several are refused.
    fit: int | None = None
    # These say how the script of a `FILE.py:LINE` is run.
    script_arguments: tuple[str, ...] = ()
    folder: str | None = None  # None keeps the working folder
    script: str | None = None  # what to run, if that imports FILE.py; None runs FILE.py itself
    script_is_module: bool = False  # `script` is a name, as for `python -m`
    runtime: str | None = None  # None leaves it to the model's format

    def __post_init__(self) -> None:
        if self.runtime not in (None, *RUNTIMES):
            cure = f"Choose {' or '.join(RUNTIMES)}."
            raise Failure("usage", f"There is no runtime called {self.runtime!r}. {cure}")


@dataclass(frozen=True)
class ModelInfo:
    name: str
    source: str
    architecture: str = ""  # in the form that --arch takes, where it can be chosen
    parameters: int = 0
    random_weights: bool = False
    stored_dtype: str | None = None
    feedback: bool = False  # whether the output is fed back unless the user says otherwise
    notes: tuple[str, ...] = ()  # whole sentences, shown wherever the model's figures are
    arch_choices: tuple[str, ...] = ()
    # If the file leaves it open, the weights may belong to any of these networks, this one too.
    fits: tuple[str, ...] = ()
    weights: str | None = None
    weights_choices: tuple[str, ...] = ()
    cpu_only: bool = False  # quantized models have no other kernels
    can_generate: bool = False
    takes_text: bool = False  # Its prompt is tokens, and not sound or a picture.
    runtime: str = TORCH
    is_exported: bool = False  # It is a torch model that is exported for another runtime.
    is_package: bool = False  # It is an AOTInductor package.

    @property
    def runs_in_torch(self) -> bool:
        return self.runtime == TORCH

    @property
    def shows_its_parts(self) -> bool:
        """Tells whether torch can see its layers and its weights."""
        return self.runs_in_torch and not self.is_package

    def needs_torch(self, cause: str) -> Failure:
        """Refuses a package, or a model of another runtime. `cause` is a clause."""
        fact = "is a compiled package" if self.is_package else "runs in ONNX Runtime"
        cure = "Drop the runtime" if self.is_exported else "Open the model that it was made from"
        return Failure("usage", f"{cause}, and {self.name} {fact}. {cure} for that.")

    def needs_open_shapes(self) -> Failure:
        """Refuses to change the shapes of an exported model."""
        cure = "Export it yourself with dynamic shapes, and open the .onnx file."
        return Failure("usage", f"The export of {self.name} takes one input shape only. {cure}")


@dataclass(frozen=True)
class InputInfo:
    shape: tuple[int, ...]
    dtype: str
    name: str | None = None


@dataclass(frozen=True)
class Workload:
    """Describes how one run calls a model, with the source code that would do the same."""

    inputs: tuple[InputInfo, ...] = ()
    input_specs: tuple[str, ...] = ()  # as --input would take them; empty if it cannot
    input_origin: str = ""  # where the inputs came from, such as "from the first layer"
    files_version: str = ""  # changes when an input file or the prompt's file does
    dtype: str = "float32"
    # This follows `import torch` and `device = ...`, and defines `model` and its inputs.
    setup_code: str = ""
    next_input_code: str = ""  # first line of the loop over `i`, when the shapes vary
    arguments_code: str = "x"  # what stands between the brackets of `model(...)`
    feedback_target_code: str = "x"  # what a fed-back output is assigned to
    new_tokens: int = 0  # set if `model` is a model's own `generate`
    audio_s: float | None = None  # how much sound a speech model is given
    # The first calls show these two.
    returns_unfinished: bool = False  # as a generator, a coroutine or a future
    changed_inputs: tuple[str, ...] = ()  # the arguments that a call changes

    def has_shapes_of(self, other: "Workload") -> bool:
        """Compares the inputs' shapes in any order, since an export renames and reorders them."""
        return sorted(x.shape for x in self.inputs) == sorted(x.shape for x in other.inputs)

    def call_code(self, arguments: str | None = None) -> str:
        """Returns the code of the timed call. records/finishing.py defines `finish`."""
        call = f"model({self.arguments_code if arguments is None else arguments})"
        return f"finish({call})" if self.returns_unfinished else call
