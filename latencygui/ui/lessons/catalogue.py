"""Lists the lessons: those of the Latency tab, then the `LESSON` of each probe that has one."""

from importlib.util import find_spec

from latencygui.probes import PROBES
from latencygui.records.settings import Settings
from latencygui.ui.lessons.steps import Lesson, Step

_ROLLOUT, _VGG, _UNFOLD = "demo:rollout", "torchvision:vgg16", "demo:unfold"
_BATCH, _SMALL_IMAGE = ("32x3x224x224",), ("1x3x32x32",)

_LATENCY_LESSONS = (
    Lesson(
        "queue",
        "Fast for a dozen calls, then slow",
        (
            Step(
                "This is the loop that people write: a clock around model(x). At the start of the "
                "run, on the left, the stopwatch reads very little while the queue below it fills. "
                "Then it jumps. The events, stamped by the device, never moved.",
                _ROLLOUT,
                Settings(synchronize=False),
            ),
            Step(
                "Now empty_cache() follows each call, and the stopwatch stays low for good. A "
                "cure? Look at where the time went: it is all under “after”. empty_cache() waits "
                "for the device, once the clock has stopped.",
                _ROLLOUT,
                Settings(synchronize=False, empty_cache=True),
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
                Settings(synchronize=False, inputs=_BATCH),
                emulated_inputs=_SMALL_IMAGE,
            ),
            Step(
                "With synchronize the stopwatch reads far more. That is no overhead: “call” is "
                "still the launching, and “wait” is the device doing the work. The events read "
                "the same as before.",
                _VGG,
                Settings(inputs=_BATCH),
                emulated_inputs=_SMALL_IMAGE,
            ),
            Step(
                "It is not about networks. This is a plain function, an unfold and a matmul. It "
                "launches few kernels, so many calls fit in the queue before the stopwatch tells.",
                _UNFOLD,
                Settings(synchronize=False, cuda_events=False),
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
                Settings(vary_shapes=8),
            ),
            Step(
                "With cudnn.benchmark, cuDNN tries its algorithms on every new size. The finding "
                "says what that costs per shape, and how many calls it would take to pay back.",
                _VGG,
                Settings(vary_shapes=8, cudnn_benchmark=True),
            ),
        ),
    ),
)
LESSONS: tuple[Lesson, ...] = _LATENCY_LESSONS + tuple(
    probe.part("lesson").LESSON
    for probe in PROBES.values()
    if find_spec(f"latencygui.probes.{probe.kind}.lesson")
)
