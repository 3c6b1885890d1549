"""The lessons: in their recordings without a GPU, on the emulation, and live on a GPU."""

import dataclasses

import pytest
import torch

from latencygui.ui.lessons.catalogue import LESSONS

pytestmark = pytest.mark.preloaded("torch", "torchvision")

# What each step's text tells the reader to look for.
EXPECTED = {
    "queue": [{"async-illusion", "queue-full"}, {"hidden-sync"}, set()],
    "wait": [{"async-illusion"}, set(), {"async-illusion"}, set()],
    "first-call": [{"first-call"}, set(), {"autotune"}],
    "profiler": [set(), "layers"],
    "coldstart": ["coldstart"],
}
BY_ID = {lesson.id: lesson for lesson in LESSONS}


def test_the_probes_lessons_follow_those_of_the_latency_tab():
    assert list(BY_ID) == list(EXPECTED)


def go_through(user, name):
    bar = user.window.lessons
    for index, (step, expected) in enumerate(zip(BY_ID[name].steps, EXPECTED[name], strict=True)):
        if index:
            user.click(bar.next)

        def is_shown(step=step, expected=expected):
            assert not user.status.failure, user.status.failure
            if step.probe:
                tab = user.window.tabs.currentWidget().layout().itemAt(0).widget()
                return getattr(tab, "result", None) and tab.result.kind == expected
            report = user.page.report
            return (
                report is not None
                and step.is_shown_by(report.summary.conditions)
                and report.summary.latency is not None
                and expected <= {finding.id for finding in report.findings}
            )

        user.until(is_shown)
        assert bar.isVisible() and bar.text.text() == step.text
    assert not bar.next.isVisible()


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
def test_without_a_gpu_each_lesson_opens_its_recording(open_window):
    user = open_window()
    for name in EXPECTED:
        user.window.commands[f"lesson-{name}"].trigger()
        go_through(user, name)
        assert "recorded on a GPU" in user.window.lessons.title.text()
        recording = user.status.recording
        measured = [each.conditions for each in (*recording.runs, *recording.results)]
        assert user.status.is_opened and all("NVIDIA" in each.device.name for each in measured)


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
def test_the_first_lesson_runs_on_the_emulation(open_window):
    user = open_window()
    user.click(user.window.start_page.lessons["queue"])
    user.until(user.window.lessons.emulate.isVisible)
    user.click(user.window.lessons.emulate)
    user.until(lambda: not user.status.is_opened and user.status.reports)
    go_through(user, "queue")
    assert user.summary.conditions.device.emulated

    user.page.table.selectRow(0)
    user.click(user.page.findings.cards[0].show_it)
    assert user.page.plots.highlighted() == [(-0.5, user.page.report.summary.knee.iteration - 0.5)]
    assert user.page.plots.shown[1] <= 30


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
@pytest.mark.parametrize("name", [each.id for each in LESSONS if each.steps[-1].probe])
def test_a_live_lesson_starts_its_probe(open_window, small, name):
    step = dataclasses.replace(BY_ID[name].steps[-1], model=small("tiny"))
    user = open_window()
    user.window.lessons.begin(dataclasses.replace(BY_ID[name], steps=(step,)))
    user.until(lambda: user.status.is_opened)
    user.window.lessons._restart("cpu")  # in a GPU's place
    user.until(lambda: not user.status.is_opened and user.window.tabs.current_kind == step.probe)
    tab = user.window.tabs.current_probe
    user.until(lambda: user.status.failure or tab.result)
    assert not user.status.failure and tab.result.conditions.model.source == step.model


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
def test_a_lesson_whose_model_cannot_be_loaded_shows_its_recording(open_window, small):
    user, lesson = open_window(), BY_ID["first-call"]
    bar, steps = user.window.lessons, [dataclasses.replace(lesson.steps[0], model=small("absent"))]
    bar.begin(dataclasses.replace(lesson, steps=tuple(steps)))
    user.until(lambda: user.status.is_opened)
    bar._restart("cpu")
    user.until(lambda: "cannot run live" in bar.text.text() and user.status.is_opened)
    assert "absent" in bar.text.text() and "recorded on a GPU" in bar.title.text()


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
def test_a_lesson_begun_again_shows_its_first_run(open_window):
    user = open_window()
    for _ in range(2):
        before = user.status.recording
        user.window.commands["lesson-first-call"].trigger()
        user.until(lambda old=before: user.status.is_opened and user.status.recording is not old)
        user.watch(0.2)
        assert user.page.report is user.status.reports[0]


@pytest.mark.cuda
@pytest.mark.parametrize("name", EXPECTED)
def test_on_a_gpu_each_lesson_runs_live(open_window, name):
    user = open_window(device=None)
    user.click(user.window.start_page.lessons[name])
    go_through(user, name)
    assert not user.status.is_opened
