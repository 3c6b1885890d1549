"""The engine against a host whose every message and sample the test makes."""

import numpy as np
import pytest

from latencygui.engine import engine as engine_module
from latencygui.engine.engine import Engine
from latencygui.protocol.ring import GO, PAUSE, STOP
from latencygui.protocol.watchdog import Progress
from latencygui.records.errors import Failure
from latencygui.records.model import ModelInfo, ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions, DeviceInfo, Environment
from latencygui.records.samples import SAMPLE
from latencygui.records.settings import Limits, Settings

MODEL, DEVICE = ModelInfo("net", "net.py:net"), DeviceInfo("cuda:0", "a GPU", queues_work=True)


class FakeHost:
    can_be_killed = True

    def __init__(self, deliver):
        self.deliver, self.commands, self.waiting_ms = deliver, [], []
        self.request, self.is_closed, self.is_users_code = GO, False, True

    def send(self, command):
        self.commands.append(command)

    def steer(self, request):
        self.request = request

    def take(self, origin_ns, unsettled_too=False):
        rows = np.zeros(len(self.waiting_ms), SAMPLE)
        rows["call_ms"], self.waiting_ms = self.waiting_ms, []
        return rows

    def progress(self):
        return Progress(0, self.is_users_code)

    def tidy(self):
        pass

    def close(self, patient=True):
        self.is_closed = True


class Driver:
    """Steps the engine on the test's own thread, and plays the worker."""

    def __init__(self, save=None, **limits):
        self.hosts = []
        self.engine = Engine(self._make_host, Settings(), Limits(**limits), save)

    @property
    def host(self):
        return self.hosts[-1]

    @property
    def status(self):
        return self.engine.status

    def _make_host(self, deliver):
        self.hosts.append(FakeHost(deliver))
        return self.host

    def do(self, name, *arguments, **changes):
        getattr(self.engine, name)(*arguments, **changes)
        self.engine.step()

    def say(self, kind, host=None, **parts):
        (host or self.host).deliver({"type": kind, **parts})
        self.engine.step()

    def finish_loading(self):
        self.say("ready", environment=to_plain(Environment()), devices=[to_plain(DEVICE)])
        self.say("loaded", model=to_plain(MODEL))

    def begin_run(self):
        settings = from_plain(Settings, self.host.commands[-1]["settings"])
        conditions = to_plain(Conditions(settings, DEVICE, MODEL))
        self.say("started", conditions=conditions, parks=False, pid=0, origin_ns=0)

    def end_run(self):
        self.say("ended", outcome="stopped", wall_ms=1.0, gpu_share=0.0)

    def reach(self, phase):
        self.do("open", ModelRequest(MODEL.source))
        if phase != "loading":
            self.finish_loading()
        if phase not in ("loading", "starting"):
            self.begin_run()
            self.host.waiting_ms += [1, 2]
        if phase == "probing":
            self.do("probe", "layers", {}, self.status.request)
            self.end_run()
            self.say("partial", data={"found": 1})
        elif phase in ("paused", "stopping"):
            self.do("pause" if phase == "paused" else "stop")
        assert self.status.phase == phase

    def samples(self):
        return [run.samples.view()["call_ms"].tolist() for run in self.status.recording.runs]


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(engine_module, "TICK_S", 0.001)
    return Driver()


def test_a_late_sample_goes_to_the_run_that_made_it(driver):
    driver.reach("measuring")
    driver.do("change", synchronize=False)
    assert driver.host.request == STOP and driver.host.commands[-1]["settings"]["synchronize"]
    driver.host.waiting_ms += [3]  # the call that was under way
    driver.end_run()
    driver.begin_run()
    driver.host.waiting_ms += [4]
    driver.engine.step()
    runs = driver.status.recording.runs
    assert driver.samples() == [[1, 2, 3], [4]] and driver.host.request == GO
    assert [(run.conditions.settings.synchronize, run.outcome) for run in runs] == [
        (True, "finished"),
        (False, "measuring"),
    ]


def test_a_toggle_during_a_load_applies_to_the_first_run(driver):
    driver.reach("loading")
    driver.do("change", empty_cache=True)
    assert driver.status.phase == "loading" and driver.host.request == GO
    driver.finish_loading()
    load, start = driver.host.commands
    assert (load["type"], start["settings"]["empty_cache"], len(driver.hosts)) == ("load", True, 1)


@pytest.mark.parametrize(
    ("phase", "outcomes"),
    [
        ("loading", []),
        ("starting", []),
        *((phase, ["failed"]) for phase in ("measuring", "paused", "stopping")),
        ("probing", ["finished"]),
    ],
)
def test_a_death_keeps_what_was_measured_and_the_next_model_gets_a_new_worker(
    driver, phase, outcomes
):
    driver.reach(phase)
    dead = driver.host
    driver.say("died", failure=Failure("worker-died", "It crashed.").to_plain())
    recording = driver.status.recording
    assert (driver.status.phase, driver.status.failure.text) == ("idle", "It crashed.")
    assert [run.outcome for run in recording.runs] == outcomes and dead.is_closed
    assert driver.samples() == [[1, 2]] * len(outcomes)
    kept = [(each.data, each.outcome) for each in recording.results]
    assert kept == ([({"found": 1}, "failed")] if phase == "probing" else [])

    driver.reach("measuring")
    driver.say("failed", host=dead, failure=Failure("model-failed", "Its last words.").to_plain())
    assert driver.host is not dead and not driver.status.failure


def test_a_pause_holds_the_loop_until_start(driver):
    driver.reach("paused")
    assert driver.host.request == PAUSE
    driver.do("start")
    assert (driver.host.request, driver.status.phase) == (GO, "measuring")


@pytest.mark.parametrize("is_users_code", [True, False])
def test_only_the_users_code_times_out(driver, is_users_code):
    driver = Driver(timeout_s=0.05)
    driver.reach("loading")
    driver.host.is_users_code = is_users_code
    for _ in range(150):
        if not driver.status.failure:
            driver.engine.step()
    assert (driver.status.failure is not None) == driver.host.is_closed == is_users_code
