"""When the engine asks the profiler for a run's busy time, and where the answer goes."""

from dataclasses import replace

import pytest
from test_engine import DEVICE, MODEL, Driver

from latencygui.engine import engine as engine_module
from latencygui.records.model import ModelRequest
from latencygui.records.observations import Inspection, Observations
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Environment
from latencygui.records.settings import Settings
from latencygui.storage.recording_file import load_recording

FAILURE = {"id": "model-failed", "text": "It saw no kernel."}


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(engine_module, "TICK_S", 0.001)
    monkeypatch.setattr(engine_module, "QUIET_TICK_S", 0.001)


def measuring(source=MODEL.source, gated_ms=None, **options):
    driver = Driver(**options)
    driver.do("open", ModelRequest(source))
    driver.finish_loading()
    driver.begin_run()
    driver.host.waiting_ms += [10] * 5
    inspection = Inspection((10.0,), 10.0, gated_ms)
    driver.say("observed", observations=to_plain(Observations(inspection)))
    driver.do("refresh", lambda status: None)
    return driver


def finish(driver):
    driver.say("ended", outcome="finished", wall_ms=50.0, gpu_share=0.0)


def answer(driver, model=MODEL):
    conditions = to_plain(Conditions(Settings(), DEVICE, model))
    driver.say("described", conditions=conditions, environment=to_plain(Environment()))
    driver.say("result", data={"profiled_busy_ms": 3.0})


def test_the_figure_joins_the_run_its_file_and_later_runs_of_the_same_work(tmp_path):
    driver = measuring(save=tmp_path / "a.latency")
    worker = driver.host
    driver.do("profile_busy_time")
    assert driver.host is worker  # The run has the device until it has ended.
    driver.end_run()
    assert (driver.status.phase, driver.status.probe) == ("probing", None)
    answer(driver)
    assert driver.hosts.pop().is_closed and not worker.is_closed
    assert driver.status.reports[0].busy_note == "30% of a call, by the profiler"
    saved = load_recording(tmp_path / "a.latency")
    assert saved.runs[0].observations.profiled_busy_ms == 3 and not saved.results
    for changes, expected in (({"synchronize": False}, 3), ({"dtype": "float16"}, None)):
        driver.do("change", **changes)
        driver.do("start")
        driver.begin_run()
        assert driver.status.recording.runs[-1].observations.profiled_busy_ms == expected
        driver.end_run()


@pytest.mark.parametrize(
    ("options", "phase"),
    [
        ({"iterations": 5}, "probing"),
        ({"seconds": 10, "until_precise": True}, "probing"),
        ({"seconds": 10}, "idle"),
        ({"iterations": 5, "gated_ms": 3.0}, "idle"),
        ({"iterations": 5, "source": "script.py:7"}, "idle"),
    ],
)
def test_a_run_that_ends_by_itself_is_profiled_if_it_needs_and_allows_that(options, phase):
    driver = measuring(**options)
    finish(driver)
    assert driver.status.phase == phase


def test_a_failure_is_reported_only_to_a_user_who_asked():
    driver = measuring(iterations=5)
    finish(driver)
    driver.say("failed", failure=FAILURE)
    assert (driver.status.phase, driver.status.failure) == ("idle", None)
    assert driver.status.reports[0].busy_note == "void: the call waits"
    driver.do("profile_busy_time")
    driver.say("failed", failure=FAILURE)
    assert driver.status.failure.text == FAILURE["text"]


def test_a_model_that_was_edited_meanwhile_gives_no_figure():
    driver = measuring(seconds=10)
    finish(driver)
    driver.do("profile_busy_time")
    answer(driver, replace(MODEL, parameters=7))
    assert "has changed" in driver.status.failure.text
    assert driver.status.reports[0].summary.busy_ms is None
