"""When the engine asks the profiler for a run's busy time, and where the answer goes."""

from dataclasses import replace

import pytest
from test_engine import DEVICE, MODEL, Driver

from latencygui.engine import engine as engine_module
from latencygui.engine.each_fit import measure_each_fit
from latencygui.records.model import ModelRequest, Workload
from latencygui.records.observations import Inspection, Observations
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Environment
from latencygui.records.settings import Settings
from latencygui.storage.recording_file import load_recording

CODE = {"/code/net.py": "a digest"}
FAILURE = {"id": "model-failed", "text": "It saw no kernel."}


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(engine_module, "TICK_S", 0.001)
    monkeypatch.setattr(engine_module, "QUIET_TICK_S", 0.001)


def measuring(source=MODEL.source, gated_ms=None, **options):
    driver = Driver(**options)
    driver.do("open", ModelRequest(source))
    driver.say("loaded", model=to_plain(MODEL), code=CODE)
    return begin_waiting_run(driver, gated_ms)


def begin_waiting_run(driver, gated_ms=None, **changes):
    conditions = to_plain(replace(Conditions(driver.status.settings, DEVICE, MODEL), **changes))
    driver.say("started", conditions=conditions, parks=False, pid=0, origin_ns=0)
    driver.host.waiting_ms += [10] * 5
    inspection = Inspection((10.0,), 10.0, gated_ms)
    driver.say("observed", observations=to_plain(Observations(inspection)))
    driver.do("refresh", lambda status: None)
    return driver


def finish(driver):
    driver.say("ended", outcome="finished", wall_ms=50.0, gpu_share=0.0)


def answer(driver, code=CODE, **changes):
    conditions = to_plain(replace(Conditions(Settings(), DEVICE, MODEL), **changes))
    driver.say("described", conditions=conditions, environment=to_plain(Environment()))
    driver.say("result", data={"ms": 3.0, "code": code})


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


@pytest.mark.parametrize(
    "edit",
    [
        {"model": replace(MODEL, parameters=7)},
        {"code": {"/code/net.py": "another digest"}},
        {"workload": Workload(files_version="edited")},
    ],
)
def test_a_model_or_an_input_that_was_edited_meanwhile_gives_no_figure(edit):
    driver = measuring(seconds=10)
    finish(driver)
    driver.do("profile_busy_time")
    answer(driver, **edit)
    assert "has changed" in driver.status.failure.text
    assert driver.status.reports[0].summary.busy_ms is None


def test_the_profiled_model_is_set_up_as_the_run_was_asked_to_be():
    driver = Driver(seconds=10)
    driver.reach("starting")
    begin_waiting_run(driver, settings=Settings(dtype="float32"))  # Naming it converts a model.
    finish(driver)
    driver.do("change", threads=3)
    driver.do("profile_busy_time")
    assert driver.host.commands[-1]["settings"] == to_plain(Settings())


def test_clear_ends_the_profiling_of_a_run_that_it_removes():
    driver = measuring(iterations=5)
    finish(driver)
    driver.do("clear")
    assert driver.status.phase == "idle" and driver.host.is_closed and not driver.status.reports


@pytest.mark.parametrize(("is_interrupted", "phase"), [(True, "idle"), (False, "loading")])
def test_the_next_fit_follows_the_profiler_unless_that_is_interrupted(is_interrupted, phase):
    driver, model = Driver(iterations=5), replace(MODEL, fits=("one", "other"))
    measure_each_fit(driver.engine, ModelRequest("weights.pth"))
    driver.engine.step()
    driver.say("loaded", model=to_plain(model))
    finish(begin_waiting_run(driver, model=model))
    for _ in range(3):  # The run is given its fit's name.
        driver.engine.step()
    assert driver.status.phase == "probing"
    driver.do("stop") if is_interrupted else driver.say("failed", failure=FAILURE)
    driver.engine.step()
    assert driver.status.phase == phase
