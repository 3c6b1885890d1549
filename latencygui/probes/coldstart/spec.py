"""The names in a cold start's result, and the options of its probe."""

from collections.abc import Sequence
from typing import Any

from latencygui.records.errors import Failure

DEFAULT_REPEATS = 5
DEFAULT_REMEDY_REPEATS = 3
MOST_REPEATS = 100

PHASES = {
    "python": "From the launch to the script's first line.",
    "import-torch": "import torch.",
    "import-model": "Importing the model's library or file.",
    "device-init": "Starting the driver and creating the device's context.",
    "read-weights": "Reading the file.",
    "construct": "Building the model, with random weights.",
    "apply-weights": "load_state_dict.",
    "to-device": "Moving the model to the device, and making its input.",
    "first-call": "The first forward pass, until the device has finished it.",
}

# Each remedy's title, and what a user must know before adopting it.
REMEDIES = {
    "meta-mmap": (
        "Meta device and mmap",
        "Builds without weights and adopts the mapped file's. Do not overwrite the file while "
        "tensors still point into it.",
    ),
    "meta": (
        "Meta device, assign=True",
        "Skips the random initialisation and the copy. A tensor that the file lacks stays empty.",
    ),
    "mmap": (
        "mmap=True",
        "Maps the file, which is then read when a tensor is first used. Do not overwrite it "
        "while tensors still point into it.",
    ),
    "safetensors": ("safetensors", "Converts the weights once, to a file that is mapped."),
    "direct": (
        "Load straight to the device",
        "Reads and builds on the device, which may then hold the weights twice.",
    ),
    "torchscript": (
        "Exported: TorchScript",
        "Traced once, so that the model's library is not imported. The trace fixes every branch, "
        "optimises itself over its next calls, and is deprecated.",
    ),
    "export": (
        "Exported: torch.export",
        "Exported once, for this input size, so that the model's library is not imported. Its "
        "reader imports much of torch instead.",
    ),
    "benchmark-off": (
        "cudnn.benchmark off",
        "The first call tries no algorithms. Later calls may be slower.",
    ),
    "benchmark-on": (
        "cudnn.benchmark on",
        "The opposite of a remedy: it shows what leaving it off saves.",
    ),
    "lazy-modules": ("Lazy CUDA module loading", "Loads each kernel when it is first used."),
    "eager-modules": (
        "Eager CUDA module loading",
        "The opposite of a remedy: it shows what lazy loading, the default, saves.",
    ),
    "no-init": (
        "No torch.cuda.init()",
        "The context is then created by the first line that needs it.",
    ),
    "toy-op": (
        "A toy first operation",
        "Loads the device's libraries early. That helps only if you have idle time to do it in.",
    ),
}


def probe_options(
    repeats: int | None = None,
    remedies: Sequence[str] = tuple(REMEDIES),
    remedy_repeats: int | None = None,
) -> dict[str, Any]:
    if remedy_repeats is None:
        remedy_repeats = DEFAULT_REMEDY_REPEATS if repeats is None else repeats
    repeats = DEFAULT_REPEATS if repeats is None else repeats
    for flag, number in (("--repeats", repeats), ("--remedy-repeats", remedy_repeats)):
        if not 1 <= number <= MOST_REPEATS:
            raise Failure("usage", f"{flag} cannot be {number}. Give 1 to {MOST_REPEATS}.")
    for name in remedies:
        if name not in REMEDIES:
            choices = ", ".join(REMEDIES)
            raise Failure("usage", f"There is no remedy {name!r}. Use all, none, or: {choices}.")
    return {"repeats": repeats, "remedies": list(remedies), "remedy_repeats": remedy_repeats}
