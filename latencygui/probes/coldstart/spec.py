"""Names a cold start's phases, remedies and verdicts, and holds its options."""

from dataclasses import dataclass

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
    "first-call": "The first forward pass or request, until the device has finished it.",
}
# The best comes first.
VERDICTS = {
    "saves": "saves time",
    "moves": "only moves time",
    "noise": "within noise",
    "unknown": "noise unknown",
    "costs": "costs time",
    "wrong": "wrong outputs",
    "failed": "failed",
}


@dataclass(frozen=True)
class RemedyText:
    title: str
    advice: str  # what a user must know before adopting it


# worker/runtimes/torch/loader_remedies.py writes the code of each.
REMEDIES = {
    "meta-mmap": RemedyText(
        "Meta device and mmap",
        "Builds without weights and adopts the mapped file's. Do not overwrite the file while "
        "tensors still point into it.",
    ),
    "meta": RemedyText(
        "Meta device, assign=True",
        "Skips the random initialisation and the copy. A tensor that the file lacks stays empty.",
    ),
    "mmap": RemedyText(
        "mmap=True",
        "Maps the file, which is then read when a tensor is first used. Do not overwrite it "
        "while tensors still point into it.",
    ),
    "safetensors": RemedyText(
        "safetensors", "Converts the weights once, to a file that is mapped."
    ),
    "direct": RemedyText(
        "Load straight to the device",
        "Reads and builds on the device, which may then hold the weights twice.",
    ),
    "torchscript": RemedyText(
        "Exported: TorchScript",
        "Traced once, so that the model's library is not imported. The trace fixes every branch, "
        "optimises itself over its next calls, and is deprecated.",
    ),
    "export": RemedyText(
        "Exported: torch.export",
        "Exported once, for this input size, so that the model's library is not imported. Its "
        "reader imports much of torch instead.",
    ),
    "benchmark-off": RemedyText(
        "cudnn.benchmark off",
        "The first call tries no algorithms. Later calls may be slower.",
    ),
    "benchmark-on": RemedyText(
        "cudnn.benchmark on",
        "The opposite of a remedy: it shows what leaving it off saves.",
    ),
    "lazy-modules": RemedyText(
        "Lazy CUDA module loading", "Loads each kernel when it is first used."
    ),
    "eager-modules": RemedyText(
        "Eager CUDA module loading",
        "The opposite of a remedy: it shows what lazy loading, the default, saves.",
    ),
    "no-init": RemedyText(
        "No torch.cuda.init()",
        "The context is then created by the first line that needs it.",
    ),
    "toy-op": RemedyText(
        "A toy first operation",
        "Loads the device's libraries early. That helps only if you have idle time to do it in.",
    ),
}


@dataclass(frozen=True)
class ColdStartOptions:
    repeats: int  # processes for the usual loader
    remedies: tuple[str, ...]
    remedy_repeats: int

    def __post_init__(self) -> None:
        for flag, number in ("--repeats", self.repeats), ("--remedy-repeats", self.remedy_repeats):
            if not 1 <= number <= MOST_REPEATS:
                raise Failure("usage", f"{flag} cannot be {number}. Give 1 to {MOST_REPEATS}.")
        for name in self.remedies:
            if name not in REMEDIES:
                cure = f"Use all, none, or: {', '.join(REMEDIES)}."
                raise Failure("usage", f"There is no remedy {name!r}. {cure}")
