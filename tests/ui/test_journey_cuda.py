"""The forum post's journey, by the real window's toggles on a real GPU. -s shows the figures."""

import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def bare():
    script = ROOT / "tests" / "bare_rollout.py"
    return json.loads(subprocess.check_output([sys.executable, script]))


def test_resnet50_state_dict_runs_and_the_csv_is_the_plot(open_window, tmp_path):
    import torch
    import torchvision

    torch.save(torchvision.models.resnet50().state_dict(), tmp_path / "best.pth")
    user = open_window(device=None)
    user.open_through_dialog(tmp_path / "best.pth")
    summary = user.wait_for_calls(100)
    assert summary.conditions.device.id == "cuda:0"
    assert summary.conditions.model.parameters == 25_557_032
    assert "first-call" in user.finding_ids
    user.flip("synchronize", 100)
    assert user.summary.knee is None  # launch-bound, so there is no illusion
    assert "async-illusion" not in user.finding_ids
    user.stop()
    user.export(tmp_path / "out.csv")
    user.assert_csv_is_the_plot(tmp_path / "out.csv")


def test_trying_a_cuda_graph_on_a_launch_bound_model(open_window):
    user = open_window("torchvision:resnet18", device="cuda")
    user.wait_for_calls(200)
    user.until(lambda: "launch-bound" in user.finding_ids)
    before_ms, cards = user.summary.latency.median, user.page.side.findings.cards
    assert user.page.answer.next.text() == "Find a speed-up"
    card = next(each for each in cards if each.try_it.text() == "Try it: CUDA graph")
    assert user.next_run(card.try_it.click, 200).latency.median < 0.7 * before_ms


def test_the_profiler_gives_the_busy_time_of_a_model_that_waits(open_window, small):
    user = open_window(small("waiting(4, 8)"), device="cuda")
    headline = user.page.side.headline
    user.until(headline.profile.isVisible)
    user.click(headline.profile)
    user.until(lambda: "by the profiler" in headline.busy.note.text())
    assert (busy_ms := user.summary.busy_ms) == pytest.approx(4, rel=0.2)
    assert user.start().busy_ms == busy_ms and not headline.profile.isVisible()


def test_rollout_shows_the_illusion_and_the_true_cost(bare, open_window):
    user = open_window("demo:rollout", device="cuda")
    costs = {"timer": user.wait_for_calls(200).latency}

    user.flip("synchronize")
    user.watch(10)
    summary = user.summary
    costs["events"], knee = summary.latency, summary.knee
    print(f"\nbare {bare}\nwith events {knee}")
    assert knee.before_ms < bare["timer"] / 4
    assert knee.after_ms == pytest.approx(bare["timer"], rel=0.1)
    assert abs(knee.iteration - bare["knee"]) <= 2
    assert {"async-illusion", "queue-full"} <= set(user.finding_ids)
    assert f"for {knee.iteration} calls, then" in user.page.side.headline.stopwatch.note.text()
    drawn = user.start_pane_ms()
    assert np.median(drawn[: knee.iteration]) < bare["timer"] / 4
    assert np.median(drawn[knee.iteration :]) > bare["timer"] * 0.8

    summary = user.flip("empty_cache", 150)
    print(f"empty_cache: stopwatch {summary.timer_ms}, after {summary.after_ms}")
    assert summary.knee is None
    assert np.percentile(user.plotted()[-140:], 95) < bare["timer"] / 2
    assert summary.after_ms > 0.8 * (bare["timer"] - summary.timer_ms)
    assert "hidden-sync" in user.finding_ids

    user.flip("empty_cache")
    summary = user.flip("cuda_events", 500)
    costs["drain"] = summary.latency
    print(f"without events {summary.knee}\n{costs}")
    assert abs(summary.knee.iteration - bare["knee"]) <= 2
    assert summary.holds == 0
    for source, latency in costs.items():
        assert latency.source == source
        assert latency.median == pytest.approx(bare[source], rel=0.03)


def test_cudnn_benchmark_really_tunes_again(open_window):
    user = open_window("torchvision:vgg16", device="cuda", inputs=("32x3x224x224",))
    steady_ms = user.wait_for_calls(50).latency.median
    tuned_ms = user.flip("cudnn_benchmark", 20).first_call_ms
    assert "new-thread" in user.finding_ids and "first-call" not in user.finding_ids
    untuned_ms = user.flip("cudnn_benchmark", 20).first_call_ms
    again_ms = user.flip("cudnn_benchmark", 20).first_call_ms
    print(f"\nsteady {steady_ms}, first calls: on {tuned_ms}, off {untuned_ms}, on {again_ms}")
    assert min(tuned_ms, again_ms) > 10 * steady_ms
    assert untuned_ms < tuned_ms / 5
    assert not user.flip("cuda_events").conditions.new_thread


@pytest.mark.parametrize(
    ("how", "cause"), [("assert", "device-side assert"), ("memory", "out of memory")]
)
def test_start_works_again_after_a_device_fault(open_window, small, tmp_path, how, cause):
    user = open_window(small(f"faulty({how!r}, once={str(tmp_path / 'once')!r})"), device="cuda")
    assert cause in user.wait_for_failure().text
    assert user.summary.iterations == 20
    assert user.start(50).latency.median > 0
    assert not user.window.banner.isVisible()


def test_a_slow_model_cannot_queue_more_than_ten_seconds(command, small):
    done = command("run", small("spinner(200)"), "--no-sync", "--seconds", 2, "--json")
    run = done.document["runs"][0]
    assert run["period_ms"] * run["iterations"] < (2 + 10) * 1000
    assert run["latency_ms"]["median"] == pytest.approx(run["period_ms"], rel=0.03)
    assert {"held-back", "async-illusion"} <= {finding["id"] for finding in run["findings"]}


def test_live_objects_show_the_illusion_on_a_qthread(bare, open_window):
    from latencygui.api import thread_hosts
    from latencygui.ui.threads import start_qthread

    user = open_window("demo:rollout", hosts=thread_hosts(start_qthread), device="cuda")
    assert user.wait_for_calls(100).latency.median == pytest.approx(bare["timer"], rel=0.05)
    assert user.flip("synchronize", 100).latency.median == pytest.approx(bare["events"], rel=0.03)
    assert user.flip("cudnn_benchmark").conditions.new_thread


def test_the_shown_code_runs_alone_and_shows_the_same_jump(bare, command, tmp_path):
    from latencygui.storage.recording_file import load_recording
    from latencygui.text.loop_code import loop_code

    command("run", "demo:rollout", "--no-sync", "--iterations", 5, "--save", tmp_path / "r.latency")
    code = loop_code(load_recording(tmp_path / "r.latency").runs[0].conditions)
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    stopwatch, events = (np.array([float(line.split()[i]) for line in lines]) for i in (1, 4))
    assert np.median(stopwatch[1:8]) < bare["timer"] / 4 < np.median(stopwatch[30:])
    assert np.median(events) == pytest.approx(bare["events"], rel=0.03)
