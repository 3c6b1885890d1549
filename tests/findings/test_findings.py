"""Each finding fires on its case and stays quiet on a near miss: on real models where a CPU can."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import surprising_models as models
import torch
from made_runs import ids, make_run, report_of, trace

import latencygui
from latencygui.findings.run_report import report_recording
from latencygui.records.folders import resource
from latencygui.records.observations import (
    Inspection,
    Machine,
    MemoryPoint,
    Observations,
    SyncSite,
    Tuning,
)
from latencygui.records.settings import Settings
from latencygui.stats.levels import Levels
from latencygui.storage.recording_file import load_recording
from latencygui.worker.machine import usable_cores


def findings(model, inputs=None, **settings):
    model, inputs = model if isinstance(model, tuple) else (model, inputs)
    (run,) = latencygui.measure(model, inputs, **{"iterations": 60, **settings}).runs
    return {finding["id"]: finding["text"] for finding in run["findings"]}


def test_slow_warmup():
    assert (
        "settles at iteration 3"
        in findings(models.paced(150, 150, 150, then_ms=20), iterations=20)["slow-warmup"]
    )
    assert "slow-warmup" not in findings(models.paced(150, then_ms=20), iterations=20)
    noisy = make_run({"call_ms": [900, *[70, 20, 20, 20] * 50]}, cold=True)
    assert "slow-warmup" not in ids(report_of(noisy))


def test_idle_penalty():
    assert (
        "After 30 ms"
        in findings(models.slow_after_a_gap(20), idle_ms=30, iterations=20)["idle-penalty"]
    )
    assert "idle-penalty" not in findings(models.paced(then_ms=10), idle_ms=30, iterations=20)


def test_other_work_in_the_pass_is_no_idle_penalty():
    assert "idle-penalty" not in findings(models.by_size(), idle_ms=1, vary_shapes=8, iterations=40)
    assert "idle-penalty" not in findings(models.ever_slower(), idle_ms=30, iterations=80)


def test_gc_pause():
    assert "iteration 30" in findings(models.interrupted(collect=True))["gc-pause"]
    assert "iteration 30" not in findings(models.interrupted(collect=False)).get("gc-pause", "")


def test_recompile():
    torch.compiler.reset()
    found = findings(models.compiled(dynamic=False), vary_shapes=3)
    assert "iterations 1, 2," in found["recompile"]
    torch.compiler.reset()
    assert "recompile" not in findings(models.compiled(dynamic=False))


@pytest.mark.parametrize(
    ("factor", "id", "words"),
    [
        (10.0, "non-finite", "inf or NaN"),
        (0.21, "denormals", "denormal"),
        (0.01, "denormals", "zero"),
    ],
)
def test_a_feedback_loop_that_blows_up_or_decays(factor, id, words):
    assert f"100% of the output was {words}" in findings(models.scaling(factor), feedback=True)[id]
    assert id not in findings(models.scaling(factor))
    assert id not in findings(models.scaling(factor), feedback=True, iterations=15)


@pytest.mark.parametrize(
    ("value", "found"), [(1e-40, {"denormals"}), (np.nan, {"non-finite"}), (1e-30, set())]
)
def test_bad_weights(value, found):
    assert {"denormals", "non-finite"} & set(
        findings(models.with_weights(value), torch.ones(1, 32))
    ) == found


@pytest.mark.parametrize(("most", "grows"), [(1000, True), (40, False)])
@pytest.mark.preloaded("torch")
def test_memory_growth(command, most, grows):
    model = f"{models.__file__}:hoarding({most})"
    (run,) = command("run", model, "--device", "cpu", "--iterations", 256, "--json").document[
        "runs"
    ]
    text = {each["id"]: each["text"] for each in run["findings"]}.get("memory-growth")
    assert (text is not None) == grows
    assert not grows or 0.9 < float(text.split(": ")[1].split(" MB a call")[0]) < 1.1


def test_oversubscribed():
    cores = usable_cores()
    assert (
        f"set_num_threads({cores})" in findings(models.paced(), threads=cores + 1)["oversubscribed"]
    )
    assert "oversubscribed" not in findings(models.paced(), threads=cores)


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000"}),
        (
            "3:cpu,cpuacct:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "50000\n",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000\n",
            },
        ),
    ],
)
def test_a_cgroup_quota_limits_the_cores(tmp_path, group, files):
    for name, text in {"../../../proc/self/cgroup": group, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_cores(tmp_path) == 1


def test_a_busy_neighbour_on_the_cpu():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            found = findings(models.paced(), iterations=None, seconds=1.5, threads=usable_cores())
        finally:
            neighbour.kill()
    assert "Other programs kept" in found["device-shared"]


def observed(name="resnet18_b1_sync", settings=None, **observations):
    run = make_run(trace(name), **(settings or {}))
    run.observations = Observations(**observations)
    return report_of(run)


def test_a_neighbour_with_a_core_of_its_own_is_no_finding():
    run = make_run(trace("rollout_sync"), threads=3)
    run.conditions = dataclasses.replace(run.conditions, cores=4)
    run.observations = Observations(machine=Machine(looks=8, other_cores=1.1))
    assert "device-shared" not in ids(report_of(run))


def test_launch_bound():
    report = observed(inspection=Inspection((2.35,), 2.08, 0.55))
    assert "launch-bound" in ids(report) and report.busy == "0.550 ms"
    assert "launch-bound" not in ids(
        observed("rollout_sync", inspection=Inspection((13.0,), 12.9, 12.6))
    )
    assert "launch-bound" not in ids(observed(inspection=Inspection((2.35,), 2.08, None)))


def test_a_larger_batch_is_nearly_free_only_while_the_gpu_waits():
    waits = Inspection((2.35,), 2.08, 0.55)
    report = observed(inspection=waits)
    finding = report.findings[ids(report).index("launch-bound")]
    assert "nearly free" in report.answer and "nearly free" in finding.text
    assert Settings(**finding.try_it).check().speedups == ("cuda-graph",)
    with_gradients = observed(settings={"grad": True}, inspection=waits)
    assert not with_gradients.findings[ids(with_gradients).index("launch-bound")].try_it
    assert "not free" in observed("rollout_sync", inspection=Inspection((13.0,), 12.9, 12.6)).answer
    for busy_ms in (10.0, None):
        report = observed("rollout_sync", inspection=Inspection((13.0,), 12.9, busy_ms))
        assert report.answer == f"A call takes {report.cost}."


def test_a_call_that_waits_is_launch_bound_by_the_profiler_but_gets_no_free_batch():
    waits = Inspection((2.35,), 2.08, None)
    assert observed(inspection=waits).summary.needs_profiler
    assert not observed(inspection=waits, machine=Machine(4, shared=3)).summary.needs_profiler
    report = observed(inspection=waits, profiled_busy_ms=0.42)
    finding = report.findings[ids(report).index("launch-bound")]
    assert report.busy == "0.420 ms" and report.busy_note.endswith("of a call, by the profiler")
    assert "free" not in report.answer + finding.text and not finding.try_it
    assert not report.summary.needs_profiler


def test_a_drifting_call_is_still_said_to_be_launch_bound():
    report = observed(inspection=Inspection((2.35,), 2.08, 0.55))
    summary = dataclasses.replace(report.summary, levels=Levels(False, 3.74, 3.15))
    answer = dataclasses.replace(report, summary=summary).answer
    assert answer.startswith("A call takes between 3.15 ms and 3.74 ms, and the GPU works for only")


def test_autotune_accounts_for_a_first_call_that_took_longer_than_a_shape():
    report = report_recording(load_recording(resource("lesson-first-call.latency")))[2]
    text = report.findings[ids(report).index("autotune")].text
    assert "spends 360 ms" in text and "first call's 1.19 s is that, and 829 ms" in text


def test_on_a_side_stream_the_cost_comes_from_the_synchronized_pass():
    naive = {"synchronize": False}
    report = observed("resnet18_b1_naive", naive, inspection=Inspection((27.4,) * 5, 2.1, 0.001))
    assert {"side-stream", "async-illusion"} <= set(ids(report)) and "launch-bound" not in ids(
        report
    )
    assert (report.summary.latency.median, report.summary.latency.source) == (27.4, "timer")
    assert report.summary.busy_ms is None and report.busy_note.startswith("void")
    assert "side-stream" not in ids(
        observed("resnet18_b1_naive", naive, inspection=Inspection((0.0235,), 0.017))
    )


def test_waiting_for_a_shared_gpu_is_no_side_stream():
    report = observed(inspection=Inspection((0.558,) * 5, 0.27), machine=Machine(looks=4, shared=3))
    assert "device-shared" in ids(report) and "side-stream" not in ids(report)
    assert report.busy_note == "void: the GPU is shared"


def test_sync_in_model():
    site = SyncSite("net.py", 12, "x[mask]", 2)
    report = observed(inspection=Inspection((2.4,), 2.3, None, (site,)))
    assert "net.py:12 (x[mask])" in {f.id: f.text for f in report.findings}["sync-in-model"]
    assert "sync-in-model" not in ids(observed(inspection=Inspection((2.4,), 2.3, None)))
    site = SyncSite("/env/lib/site-packages/torchvision/ops/poolers.py", 201, "torch.where(x)", 2)
    report = observed(inspection=Inspection((2.4,), 2.3, None, (site,)))
    assert "up: torchvision/ops/poolers.py:201. " in report.findings[0].text


@pytest.mark.parametrize(
    ("tuning", "words"),
    [
        (Tuning(420, (0.2, 0.21, 0.19, 0.2)), "breaks even after 2,100 calls"),
        (Tuning(420, (0.2, -0.1, 0.05, -0.02)), "never breaks even"),
        (Tuning(0.4, (0.0, 0.01, 0.0, 0.0)), None),
    ],
)
def test_autotune(tuning, words):
    settings = {"cudnn_benchmark": True, "vary_shapes": 8}
    report = observed(
        "vgg16_b1_benchmark_8_shapes",
        settings,
        inspection=Inspection((1.1,), 1.1, None, (), tuning),
    )
    text = {f.id: f.text for f in report.findings}.get("autotune")
    assert words in text if words else text is None
    assert report.summary.latency.median < 2 and "slow-warmup" not in ids(report)


@pytest.mark.parametrize(
    ("clock", "words"), [(1980, "did not fall"), (345, "fell to 345 of 1,980 MHz")]
)
def test_idle_penalty_says_whether_the_clock_fell(clock, words):
    machine = Machine(4, clock_mhz=clock, top_clock_mhz=1980)
    report = observed(
        "vgg16_b1_idle_20ms", {"idle_ms": 20}, inspection=Inspection((1.6,), 1.55), machine=machine
    )
    assert words in {f.id: f.text for f in report.findings}["idle-penalty"]


@pytest.mark.parametrize(
    ("machine", "found"),
    [
        (Machine(8, 8, "it is too hot", 1400, 1980), ["throttled"]),
        (Machine(8, 1, "it is too hot", 1400, 1980), []),
        (Machine(8, 8, "it is at its power limit", 1965, 1980), []),
        (Machine(8, shared=7), ["device-shared"]),
        (Machine(8, shared=1), []),
    ],
)
def test_what_nvml_saw(machine, found):
    assert ids(observed("rollout_sync", machine=machine)) == found


def test_memory_that_has_stopped_growing_is_no_leak():
    points = [MemoryPoint(2**i, min(2**i, 20) * 10**6) for i in range(1, 7)]
    assert ids(observed("rollout_sync", memory=tuple(points[:4]))) == ["memory-growth"]
    assert ids(observed("rollout_sync", memory=tuple(points))) == []


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (np.linspace(5, 8, 600), "moved from"),
        (np.repeat([5, 8], [500, 100]), "moved from"),
        (np.tile([5, 5, 9], 200), "either"),
        (np.linspace(5, 5.2, 600), None),
        (np.tile([5] * 49 + [50], 12), None),
        (np.repeat([8, 5], [60, 540]), None),  # warm-up
    ],
)
def test_not_steady(shape, words):
    report = report_of(make_run({"call_ms": shape * np.random.default_rng(1).normal(1, 0.01, 600)}))
    assert ids(report) == (["not-steady"] if words else [])
    assert not words or (words in report.sentence and report.summary.latency.provisional)


def test_the_interval_keeps_its_coverage_under_the_stopping_rule():
    """A quick, seeded cut of benchmarks/interval_coverage.py; the textbook interval gives 42%."""
    from benchmarks.interval_coverage import coverage

    assert coverage("spiked", 0.9, 60)[0] >= 0.88
    assert coverage("skewed", 0.99, 40)[1] >= 0.9
