"""A run keeps to its time and knows its cost. Only the user's code times out or is blamed."""

import time

import fake_mps
import numpy as np
import pytest
import torch
from made_runs import make_run, report_of

import latencygui
from latencygui.__main__ import main
from latencygui.records.recording import DeviceInfo
from latencygui.records.samples import AFTER_PAUSE
from latencygui.worker.devices import cpu_queue

pytestmark = pytest.mark.preloaded("torch")

UNSYNCHRONIZED = {"sync": False, "events": False}


def timed(*arguments, **settings):
    began = time.monotonic()
    (run,) = latencygui.measure(*arguments, **settings).runs
    return run, [each["id"] for each in run["findings"]], time.monotonic() - began


def test_a_call_of_one_kernel_gets_its_cost_within_the_time_given(monkeypatch):
    monkeypatch.setattr(cpu_queue, "DEPTH", 1000)  # as a GPU takes of such calls
    settings = {"device": "cpu-queue", "seconds": 3, **UNSYNCHRONIZED}
    run, found, elapsed_s = timed(lambda: time.sleep(0.074), (), **settings)
    assert run["latency_ms"]["median"] == pytest.approx(74, rel=0.05)
    assert "async-illusion" in found and run["iterations"] * 0.074 < 3.3 and elapsed_s < 5


@pytest.mark.cuda
def test_one_large_product_gets_its_cost_and_the_finding():
    product, a = (lambda a: a @ a), torch.randn(12288, 12288, device="cuda")
    true_ms = timed(product, a, iterations=8)[0]["latency_ms"]["median"]
    run, found, elapsed_s = timed(product, a, seconds=3, **UNSYNCHRONIZED)
    print(true_ms, run["latency_ms"], run["busy_ms"], found, elapsed_s)
    assert run["latency_ms"]["median"] == pytest.approx(true_ms, rel=0.05)
    assert "async-illusion" in found and elapsed_s < 4.5


def test_a_run_that_is_out_of_time_still_gets_the_calls_that_its_cost_rests_on(monkeypatch):
    monkeypatch.setattr("latencygui.worker.loop.timed_loop.SHORT_LOOK_S", 0)
    settings = {"device": "cpu-queue", "seconds": 0.3, **UNSYNCHRONIZED}
    run, _, _ = timed(lambda x: (x.add_(1), time.sleep(0.02)), torch.ones(1), **settings)
    assert run["latency_ms"]["median"] == pytest.approx(20, rel=0.3)


@pytest.mark.parametrize(("ms", "is_held"), [(100, True), (2, False)])
def test_a_hold_that_lasts_until_the_end_is_named(ms, is_held):
    settings = {"device": "cpu-queue", "seconds": 1.5, **UNSYNCHRONIZED}
    _, found, _ = timed(lambda x: time.sleep(ms / 1e3), torch.ones(1), **settings)
    assert ("held-back" in found) == is_held


def test_the_separate_pass_stays_within_the_time_given():
    calls = []
    run, _, _ = timed(lambda: calls.append(time.sleep(0.25)), (), seconds=2, idle_ms=1)
    assert len(calls) <= 10 and run["iterations"] >= 4


@pytest.mark.parametrize(("ms", "depth", "is_held"), [(5, 32, False), (60, 1000, True)])
def test_a_device_without_events_is_held_back_only_when_it_is(ms, depth, is_held, monkeypatch):
    fake_mps.install(monkeypatch.setattr)
    monkeypatch.setattr(
        "latencygui.worker.loop.backlog.LIMIT_NS", 1_000_000_000 + 10**10 * (not is_held)
    )
    model, settings = fake_mps.Queued(ms, depth), {"device": "mps", **UNSYNCHRONIZED}
    run, found, _ = timed(model, torch.ones(1, 4), iterations=30 if is_held else 100, **settings)
    assert ("held-back" in found) == is_held
    assert run["latency_ms"]["median"] == pytest.approx(ms, rel=0.2)


@pytest.mark.preloaded("torch", "torch._dynamo")
def test_layers_takes_the_cpu_where_the_default_device_cannot_be_profiled(command):
    found = command("layers", "tests/fake_mps.py:queued(1)", "--no-first-call", "--json").document
    assert found["environment"]["device"] == "cpu" or torch.cuda.is_available()
    assert "cannot see into mps" in " ".join(found["notes"]) or torch.cuda.is_available()


def test_a_long_step_is_named_in_a_log(small, capfd, monkeypatch):
    monkeypatch.setattr("latencygui.cli.driving.LONG_STEP_S", 0.3)
    assert main(["run", small("sleeper(1, 1500)"), "--device", "cpu", "--iterations", "3"]) == 0
    assert "Making the first call" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["layers", "compare"])
@pytest.mark.preloaded()
def test_our_own_work_does_not_count_towards_the_timeout(name, command, small):
    sides = [small("slow_to_profile")] * (2 if name == "compare" else 1)
    options = ["--seconds", 0.1] if name == "compare" else ["--no-first-call"]
    done = command(name, *sides, *options, "--device", "cpu", "--timeout", 1, "--json")
    assert done.returncode == 0, done.stderr
    assert "took over" not in " ".join(done.document["notes"])


@pytest.mark.preloaded("torch", "torch._dynamo")
def test_a_fault_in_our_probe_is_not_blamed_on_the_model(command, small):
    done = command("layers", small("breaks_our_probe"), "--device", "cpu", "--json")
    assert done.returncode == 3
    assert done.document["error"]["text"].startswith("latencygui itself failed with KeyError")


def test_a_short_run_of_a_cycle_keeps_its_median():
    random, cpu = np.random.default_rng(0), DeviceInfo("cpu", "a CPU")
    for _ in range(300):
        times_ms = np.resize([2.0, 260, 2], 45) + random.exponential(0.1, 45)
        times_ms[:24] *= 1.3  # a busy machine, which makes the first half look like warm-up
        pauses = random.integers(2, 5, 45).cumsum()
        flags = AFTER_PAUSE * np.isin(np.arange(45), pauses)
        run = make_run({"call_ms": times_ms, "flags": flags}, device=cpu)
        assert report_of(run).summary.latency.median < 4
