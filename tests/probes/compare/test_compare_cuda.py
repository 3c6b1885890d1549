"""`latencygui compare` on a real GPU."""

from pathlib import Path

import pytest

from latencygui.probes.compare import present as compare
from latencygui.probes.compare.result import CompareResult
from latencygui.records.plain import from_plain
from latencygui.text.terminal import columns

pytestmark = pytest.mark.cuda
MODELS = Path(__file__).with_name("compared_models.py")


def compared(command, *words):
    done = command("compare", *words, "--device", "cuda", "--json")
    assert done.returncode == 0, done.stderr
    data = from_plain(CompareResult, done.document)
    print("", *columns(compare.side_by_side(data), (0,)), *compare.notes(data), sep="\n")
    return data


def test_a_graph_beats_a_launch_bound_model_and_each_side_pays_its_own_start(command):
    changes = ("--set", "2:speedups=cuda-graph", "--set", "3:cudnn-benchmark=on")
    data = compared(command, f"{MODELS}:convolutions", *changes)
    eager, graphed, tuned = data.sides
    assert list(data.notes) == []
    assert data.comparisons[0].high < 0.8
    assert eager.busy_ms < 0.7 * eager.latency_ms
    for side in (eager, graphed, tuned):
        assert side.first_call_ms > 30 and side.peak_bytes > 30 * 32 * 32 * 9 * 4
    assert eager.profile.clock == tuned.profile.clock == "device"
    assert sum(each.idle_ms for each in eager.profile.layers) > 0.2 * eager.latency_ms


def test_a_graph_of_a_device_bound_model_is_explained(command):
    changes = ("--set", "2:speedups=cuda-graph", "--no-details")
    (found,) = compared(command, f"{MODELS}:products", *changes).comparisons
    assert [each.id for each in found.reasons] == ["device-bound"]


def test_sides_that_wait_get_their_busy_time_from_their_profiles(command, small):
    sides = compared(command, small("waiting(2, 4)"), small("waiting(4, 2)")).sides
    assert [side.busy_ms for side in sides] == pytest.approx([2, 4], rel=0.2)


def test_models_that_overfill_the_gpu_take_turns(command):
    data = compared(command, f"{MODELS}:large(256)", f"{MODELS}:large(512)", "--no-details")
    (found,) = data.comparisons
    assert data.took_turns and found.verdict == "slower"
    assert 1.02 < found.high / found.ratio < 1.1  # device-bound


def test_frozen_weights_count_as_memory(command):
    data = compared(command, f"{MODELS}:wide(False)", f"{MODELS}:wide(True)")
    for side in data.sides:
        assert side.peak_bytes == pytest.approx(4 * 1024 * 1026, rel=0.01)
        assert side.conditions.model.parameters == 1024 * 1024


def test_half_precision_on_a_launch_bound_model_is_checked_and_explained(command):
    changes = ("--set", "2:speedups=autocast-fp16", "--no-details")
    (found,) = compared(command, f"{MODELS}:convolutions", *changes).comparisons
    assert 0 < found.outputs.error < 0.05
    assert [each.id for each in found.reasons] == ["launch-bound"]
