"""The guided lessons. Their figures come from the run on screen, never from this text."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings


@dataclass(frozen=True)
class Step:
    text: str
    model: str
    settings: dict[str, Any] = field(default_factory=dict)  # those that differ from the defaults
    probe: str | None = None  # the step runs this probe, and shows its tab

    def changes(self, device: str | None) -> dict[str, Any]:
        """Every setting, so that none is left over from before."""
        settings = dataclasses.replace(Settings(device), **self.settings)
        if device == "cpu-queue":
            settings = dataclasses.replace(settings, inputs=_EMULATED_INPUTS.get(self.model, ()))
        return dict(vars(settings))

    def is_shown_by(self, conditions: Conditions) -> bool:
        wanted = vars(Settings(**self.settings))
        return conditions.model.source == self.model and all(
            value in (None, getattr(conditions.settings, key)) for key, value in wanted.items()
        )


@dataclass(frozen=True)
class Lesson:
    id: str
    title: str
    steps: tuple[Step, ...]
    can_be_emulated: bool = False  # cpu-queue shows the same

    @property
    def recording(self) -> str:
        return f"lesson-{self.id}.latency"


_ROLLOUT, _VGG, _UNFOLD = "demo:rollout", "torchvision:vgg16", "demo:unfold"
_EMULATED_INPUTS = {_VGG: ("1x3x32x32",)}
_NAIVE = {"synchronize": False}
_BATCH = {"inputs": ("32x3x224x224",)}

LESSONS = (
    Lesson(
        "queue",
        "Fast for a dozen calls, then slow",
        (
            Step(
                "This is the loop that people write: a clock around model(x). At the start of the "
                "run, on the left, the stopwatch reads very little while the queue below it fills. "
                "Then it jumps. The events, stamped by the device, never moved.",
                _ROLLOUT,
                _NAIVE,
            ),
            Step(
                "Now empty_cache() follows each call, and the stopwatch stays low for good. A "
                "cure? Look at where the time went: it is all under “after”. empty_cache() waits "
                "for the device, once the clock has stopped.",
                _ROLLOUT,
                {**_NAIVE, "empty_cache": True},
            ),
            Step(
                "With synchronize the clock stops when the work is done. Every call reads the "
                "same, and it is what the events said all along. The Code tab has this loop.",
                _ROLLOUT,
            ),
        ),
        can_be_emulated=True,
    ),
    Lesson(
        "wait",
        "Why synchronize makes it look slower",
        (
            Step(
                "VGG16 without synchronize. The first readings, on the left, are the time that "
                "Python needs to launch the kernels. The device has hardly begun them by then.",
                _VGG,
                {**_NAIVE, **_BATCH},
            ),
            Step(
                "With synchronize the stopwatch reads far more. That is no overhead: “call” is "
                "still the launching, and “wait” is the device doing the work. The events read "
                "the same as before.",
                _VGG,
                _BATCH,
            ),
            Step(
                "It is not about networks. This is a plain function, an unfold and a matmul. It "
                "launches few kernels, so many calls fit in the queue before the stopwatch tells.",
                _UNFOLD,
                {**_NAIVE, "cuda_events": False},
            ),
            Step(
                "Synchronized, the same function shows its cost, and nearly all of it is “wait”. "
                "Whichever line of yours first reads the result would have paid it.",
                _UNFOLD,
            ),
        ),
        can_be_emulated=True,
    ),
    Lesson(
        "first-call",
        "The slow first inference",
        (
            Step(
                "VGG16, freshly loaded. Its first call is far off the top of the plot: libraries "
                "and kernels are loaded, and memory allocated. That happens once per process.",
                _VGG,
            ),
            Step(
                "Now the input cycles through 8 sizes. The first call of each is somewhat slower, "
                "while cuDNN makes a plan for it from its rules of thumb.",
                _VGG,
                {"vary_shapes": 8},
            ),
            Step(
                "With cudnn.benchmark, cuDNN tries its algorithms on every new size. The finding "
                "says what that costs per shape, and how many calls it would take to pay back.",
                _VGG,
                {"vary_shapes": 8, "cudnn_benchmark": True},
            ),
        ),
    ),
    Lesson(
        "profiler",
        "Why profiler totals do not add up",
        (
            Step(
                "Two convolutions and an LSTM, with no profiler attached. Keep this true cost in "
                "mind: it is how long the model takes.",
                "demo:conv-lstm",
            ),
            Step(
                "The profiler's table counts an operator's time again under each one above it, "
                "and a GPU works while the host does, so no column sums to the latency. Here each "
                "microsecond is counted once: layers, unattributed and idle make the call.",
                "demo:conv-lstm",
                probe="layers",
            ),
        ),
    ),
    Lesson(
        "coldstart",
        "Where a cold start goes",
        (
            Step(
                "Fresh processes run VGG16 the way people usually write it. Most of the wait for "
                "the first result is not the model's call at all. The remedies below the waterfall "
                "tell time that is saved from time that only moves.",
                _VGG,
                probe="coldstart",
            ),
        ),
    ),
)
