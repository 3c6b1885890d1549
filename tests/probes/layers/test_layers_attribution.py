"""The attribution, on cuts of real traces from an H200 (torch 2.11), with names shortened."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from made_runs import launch_bound_call

from latencygui.probes.layers import present as layers
from latencygui.probes.layers.chrome_trace import write_chrome_trace
from latencygui.probes.layers.idle import IdleCharges, own_idle_ms, with_idle_charged
from latencygui.probes.layers.result import Layer
from latencygui.probes.layers.rows import tree_rows
from latencygui.probes.layers.worker import first_call
from latencygui.probes.layers.worker.attribution import (
    DEVICE_KINDS,
    Attribution,
    Kernel,
    read_events,
    share_time,
    traced_calls,
)
from latencygui.probes.layers.worker.busy_time import median_busy_ms
from latencygui.probes.layers.worker.layer_profiler import is_starved
from latencygui.probes.layers.worker.layout import TracedCall, lay_out
from latencygui.records.errors import Failure

PATHS = ["(model)", "conv", "planted", "right", "left"]  # of layer_models.TwoStreams


def read(name):
    return json.loads(Path(__file__).with_name(f"h200_{name}.json").read_text())


def attribute(chrome_events):
    events = read_events(chrome_events)
    return Attribution(events, traced_calls(events)[0])


def laid_out(events):
    call = TracedCall(attribute(events), "module", PATHS, stopwatch_ms=[7.5])
    return lay_out(call, on_gpu=True, profiled_median_ms=7.5)


def self_ms(data):
    return {layer.path: layer.self_ms for layer in data.layers}


def test_kernels_belong_to_their_launcher_and_overlapping_ones_share():
    data = laid_out(read("two_streams"))
    assert data.host_ms < 1  # so all but the first kernels ran after their layers had returned
    expected = {"(model)": 0.001, "conv": 0.005, "planted": 5.001, "right": 1.001, "left": 1.001}
    assert self_ms(data) == pytest.approx(expected, abs=0.001)
    assert data.layers[0].total_ms == pytest.approx(7.008, abs=0.001)
    assert (data.unattributed_ms, data.total_ms) == (0, 7.571784)
    assert data.idle_ms == pytest.approx(0.5636, abs=0.0001)


def test_busy_time_counts_overlapping_kernels_once_and_needs_a_kernel():
    events = read_events(read("two_streams"))
    assert median_busy_ms(events) == pytest.approx(7.008, abs=0.001)
    with pytest.raises(Failure, match="saw no kernel"):
        median_busy_ms([event for event in events if event.kind not in DEVICE_KINDS])


def test_a_gap_goes_to_the_python_that_ran_and_then_to_the_launch_that_was_awaited():
    # The root holds two layers. The second launches far ahead of the device.
    frames, parents = [(5, 90, 0), (10, 40, 1), (50, 60, 2)], [None, 0, 0]
    kernels = [(35, 45, 1, 30), (58, 120, 2, 55), (123, 140, 2, 56)]
    idle = IdleCharges(kernels, 0, 150)
    assert own_idle_ms(idle, frames, parents) == pytest.approx([10e-6, 25e-6, 11e-6])
    assert idle.within(0, 150) == 35 + 13 + 3 + 10


def test_the_idle_time_of_real_calls_is_charged_once_and_mostly_to_layers():
    launch_bound = launch_bound_call()
    for call in (laid_out(read("two_streams")), launch_bound):
        top = [row for row in tree_rows(call) if row.parent is None]
        assert sum(row.cost_ms for row in top) == pytest.approx(call.total_ms, rel=1e-4)
        assert 0.5 * call.idle_ms < call.charged_idle_ms <= call.idle_ms
    assert top[0].share > 0.95 and "the slowest is lstm (LSTM)" in layers.headline(launch_bound)
    fresh = laid_out(read("two_streams"))
    older = replace(fresh, layers=tuple(replace(each, idle_ms=None) for each in fresh.layers))
    assert with_idle_charged(older) == fresh
    [own] = fresh.layers[0].operators
    assert own.ms == fresh.layers[0].self_ms and own.idle_ms < fresh.layers[0].idle_ms


def test_where_no_layer_stands_out_the_headline_names_a_type_and_the_unprofiled_wait():
    data = launch_bound_call()
    each = Layer(path="", type="Conv2d", parent=0, self_ms=0.01, total_ms=0.01, idle_ms=0.05)
    root = Layer(path="(model)", type="Net", self_ms=0, total_ms=1, idle_ms=0.2)
    many = (root, *(replace(each, path=f"conv{number}") for number in range(100)))
    data = replace(data, layers=many, total_ms=6.2, idle_ms=5.2, latency_ms=4.0)
    assert layers.headline(data) == (
        "The GPU waits for the host in 75% of a call, and the slowest are its Conv2d layers "
        "together: 6.00 ms, or 97% of the profiled call."
    )
    assert layers.headline(replace(data, latency_ms=1.1)).startswith("The slowest are")


def test_three_kernels_share_each_stretch_equally():
    kernels = [Kernel(start, end, "", 0, 0, None) for start, end in ((10, 70), (40, 70), (40, 90))]
    shared, idle = share_time(kernels, 100)
    assert ([kernel.share for kernel in shared], idle) == ([40, 10, 30], 20)


@pytest.mark.parametrize("change", [{"tid": 1}, {"cat": "lost"}])
def test_a_kernel_from_another_thread_or_with_no_launch_is_unattributed(change):
    events = read("two_streams")
    spin = next(event for event in events if event["dur"] == 5001.296)
    for event in events:
        if event is not spin and event["args"].get("correlation") == spin["args"]["correlation"]:
            event.update(change)
    data = laid_out(events)
    assert (self_ms(data)["planted"], data.unattributed_ms) == (0, 5.001296)


def test_clocks_that_disagree_show_as_a_sum_that_misses():
    events = read("two_streams")
    assert "misses" not in layers.sum_sentence(laid_out(events))
    for event in events:
        event["ts"] += 1000 * (event["cat"] == "kernel")
    assert "misses" in layers.sum_sentence(laid_out(events))


def behind_a_gate(events, delay_us, escapes=None):
    """The same call as if a gate had held it back, except for the stream `escapes`."""
    for event in events:
        if event["cat"] == "kernel" and event["args"]["stream"] != escapes:
            event["ts"] += delay_us
        elif event["name"] in ("latencygui#call", "latencygui#wait"):
            event["dur"] += delay_us
    launch = {"tid": events[0]["tid"], "args": {"correlation": 1}}
    return [
        *events,
        {**launch, "cat": "cpu_op", "name": "latencygui#gate", "ts": -30, "dur": 20},
        {**launch, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": -25, "dur": 5},
        {**launch, "cat": "kernel", "name": "spin", "ts": -10, "dur": delay_us + 335},
    ]


def test_a_head_start_is_no_part_of_the_call():
    plain, gated = laid_out(read("two_streams")), laid_out(behind_a_gate(read("two_streams"), 9000))
    assert gated.head_start_ms == 9.325
    assert self_ms(gated) == pytest.approx(self_ms(plain)) and gated.unattributed_ms == 0
    for key in ("total_ms", "idle_ms"):
        assert getattr(gated, key) == pytest.approx(getattr(plain, key) - 0.325)
    assert laid_out(behind_a_gate(read("two_streams"), 9000, escapes=30)).head_start_ms == 0


def test_only_a_device_bound_call_that_the_profiler_slowed_gets_a_head_start():
    found = attribute(read("two_streams"))  # busy for 7.01 ms of 7.57
    assert [is_starved(found, latency_ms) for latency_ms in (7.1, 7.5, 12)] == [True, False, False]


def test_the_first_convolution_paid_for_loading_allocation_and_set_up():
    costs = first_call.host_costs(attribute(read("first_convolution")), ["(model)", "conv1"])
    row = first_call.beyond_steady(costs, first_call.CallCosts(0, {}), may_autotune=False).layers[1]
    # The module was loaded inside cudaFuncSetAttribute, and counts once.
    expected = {"operators": 449.031, "allocation": 2.308, "loading": 1.485, "python": 0.22}
    assert row.paid_ms == pytest.approx(expected, abs=0.002)
    assert sum(row.paid_ms.values()) == pytest.approx(453.045, abs=0.002)


def test_the_chrome_trace_joins_each_launch_to_its_kernel(tmp_path):
    write_chrome_trace(tmp_path / "t.json", laid_out(read("two_streams")))
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    kernels = {event["ts"]: event for event in events if event.get("cat") == "kernel"}
    spans = {event["name"]: event for event in events if event.get("cat") == "layer"}
    starts = {event["id"]: event["ts"] for event in events if event["ph"] == "s"}
    ends = [event for event in events if event["ph"] == "f"]
    assert len(ends) == len(kernels) == 6 and len({end["tid"] for end in ends}) == 2
    for end in ends:
        layer = spans[kernels[end["ts"]]["args"]["layer"]]
        assert layer["ts"] <= starts[end["id"]] <= layer["ts"] + layer["dur"]
