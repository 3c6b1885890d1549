"""The lessons: in their recordings without a GPU, on the emulation, and live on a GPU."""

import dataclasses

import pytest
import torch

from latencygui.records.folders import resource
from latencygui.records.script import Script
from latencygui.records.settings import Settings
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.shell.recent import recent_entries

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
    user.click(user.page.side.findings.cards[0].show_it)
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


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU the lessons are live")
def test_a_lesson_leaves_nothing_behind_however_it_ends(open_window, small, tmp_path):
    user = open_window(cuda_events=False, idle_ms=1.0)
    window, bar, own = user.window, user.window.lessons, user.status.settings
    step = dataclasses.replace(BY_ID["queue"].steps[1], model=small("sleeper(2)"))
    (script := tmp_path / "script.py").write_text("pass")

    def begin():
        bar.begin(dataclasses.replace(BY_ID["queue"], steps=(step,)))
        user.until(lambda: bar.emulate.isVisible() and user.status.is_opened)
        user.click(bar.emulate)
        user.until(lambda: user.status.settings.empty_cache)

    def go_on_to_the_demo():
        window.opener.detour.open(small("sleeper(3)"), Settings("cpu-queue", synchronize=False))
        user.until(
            lambda: user.status.phase == "measuring" and not user.status.settings.empty_cache
        )
        window.opener.open(step.model)

    for has_loaded, end in (
        (False, lambda: user.click(bar.leave)),
        (True, lambda: user.click(bar.leave)),
        (False, lambda: window.opener.open(small("tiny"))),
        (True, lambda: window.opener.open(small("absent"))),
        (True, lambda: window.opener.open(str(resource("lesson-wait.latency")))),
        (True, lambda: window.engine.view(resource("lesson-wait.latency"))),  # as Reopen does
        (True, lambda: window.tabs.watch_script(Script(str(script), ()))),
        (True, go_on_to_the_demo),
    ):
        begin()
        user.until(lambda wanted=has_loaded: not wanted or user.status.phase == "measuring")
        assert step.model not in [entry.source for entry in recent_entries()]
        end()
        user.until(lambda: user.status.settings == own and not bar.isVisible())
    user.until(lambda: user.status.reports and user.summary.conditions.device.id == "cpu")
    assert user.summary.conditions.settings.synchronize and len(user.status.reports) == 1


@pytest.mark.cuda
@pytest.mark.parametrize("name", EXPECTED)
def test_on_a_gpu_each_lesson_runs_live(open_window, name):
    user = open_window(device=None)
    user.click(user.window.start_page.lessons[name])
    go_through(user, name)
    assert not user.status.is_opened
