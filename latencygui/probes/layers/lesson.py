"""Holds the lesson that ends on the Layers tab."""

from latencygui.ui.lessons.steps import Lesson, Step

LESSON = Lesson(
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
)
