"""Holds the lesson on the Cold start tab."""

from latencygui.ui.lessons.steps import Lesson, Step

LESSON = Lesson(
    "coldstart",
    "Where a cold start goes",
    (
        Step(
            "Fresh processes run VGG16 the way people usually write it. Most of the wait for "
            "the first result is not the model's call at all. The remedies below the waterfall "
            "tell time that is saved from time that only moves.",
            "torchvision:vgg16",
            probe="coldstart",
        ),
    ),
)
