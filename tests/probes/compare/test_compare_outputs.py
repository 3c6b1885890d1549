"""The output check, and the reasons why a side that should be faster is not."""

import dataclasses
import time

import pytest
import torch
from test_compare_rounds import MODELS, as_text, compared
from torch import nn

from latencygui.probes.compare.reasons import reasons_for
from latencygui.probes.compare.result import Comparison, LayerTime, Precision, Profile, SideResult
from latencygui.probes.compare.worker.output_check import (
    NotComparable,
    check_against,
    first_call_as_text,
)
from latencygui.probes.compare.worker.precision import examine_precision
from latencygui.records.recording import DeviceInfo, Environment
from latencygui.records.settings import Settings
from latencygui.worker.runtimes import torch as models
from latencygui.worker.timing.subject import Subject

pytestmark = pytest.mark.filterwarnings("ignore")  # torch's notices that quantization is to move


def caller_of(model, inputs, **settings):
    return Subject(models.adopt(model, inputs)).prepare(Settings("cpu", **settings))


def checked(first, other, origins=("a", "b")):
    with torch.no_grad():
        call = first_call_as_text(caller_of(*first), origins[0])
        return check_against(call, caller_of(*other), origins[1])


def noise(*shape):
    return torch.randn(shape or (2, 3))


def test_a_side_gets_the_first_s_values_and_its_own_inputs_stay():
    own = noise().double()
    kept = own.clone()
    assert checked((torch.neg, noise()), (lambda x: x.neg_(), own)).verdict == "identical"
    assert torch.equal(own, kept)
    found = checked((lambda x: x, noise()), (lambda x: x * 1.01, noise()))
    assert (found.verdict, found.error) == ("differ", pytest.approx(0.01, rel=1e-3))


def test_inputs_and_outputs_are_paired_by_name_order_or_shape():
    def named(a, b):
        return {"sum": a + b, "gap": a - b, "rows": a.sum(1)}

    first = named, {"a": noise(), "b": noise()}
    assert checked(first, (named, {"b": noise(), "a": noise()})).verdict == "identical"
    in_order = checked(first, (lambda x, y: [*named(x, y).values()], (noise(), noise())))
    assert in_order.verdict == "identical"
    part = checked(first, (lambda a, b: a.sum(1) * 1.1, {"a": noise(), "b": noise()}))
    assert (part.path, part.left_out) == ("output['rows']", 2)
    assert part.error == pytest.approx(0.1, rel=1e-3)


def test_whole_numbers_overflow_and_other_weights_are_told_apart():
    ids = torch.arange(10)
    found = checked((lambda x: x, ids), (lambda x: x.clamp(max=7), ids.flip(0).int()))
    assert (found.is_discrete, found.error) == (True, 0.2)
    found = checked((lambda x: x * 1e9, noise()), (lambda x: x * 1e9, noise().half()))
    assert (found.verdict, found.error) == ("differ", None) and "infinity" in found.reason
    found = checked((lambda x: (x, "my diary"), noise()), (lambda x: (x, "my dairy"), noise()))
    assert (found.verdict, found.reason) == ("differ", "output[1] has another value")
    assert checked((nn.Linear(3, 3), noise()), (nn.Linear(3, 3), noise())).has_other_weights
    with pytest.raises(NotComparable, match="other weights each time"):
        checked((nn.Linear(3, 3), noise()), (nn.Linear(3, 3), noise()), origins=("a", "a"))


def test_another_input_is_taken_where_the_first_s_own_shows_nothing():
    for model in (lambda x: (x - 10).relu()), (lambda x: 1 + x * 1e-4):
        found = checked((model, noise()), (lambda x, model=model: model(x / 2), noise()))
        assert found.is_made_up and found.error > 0.005
    assert not checked((torch.neg, noise()), (torch.neg, noise())).is_made_up


SHARED = noise()


@pytest.mark.parametrize(
    ("first", "other", "reason"),
    [
        ((torch.neg, noise()), (torch.neg, noise(4, 3)), "it takes 4x3, and side 1 2x3"),
        (
            (lambda *xs: xs[3], (noise(), noise(), noise(), noise(5))),
            (lambda *xs: xs[3], (noise(), noise(), noise(), noise(6))),
            "it takes 6 where side 1 has 5",
        ),
        ((torch.neg, noise()), (torch.t, noise()), "it returns 3x2, and side 1 2x3"),
        ((torch.neg, noise()), (lambda x: None, noise()), "it returns no tensor"),
        ((torch.neg, noise()), (lambda x: x + noise(), noise()), "it gives different outputs"),
        ((torch.rand_like, noise()), (torch.neg, noise()), "side 1 gives different outputs"),
        ((torch.zeros_like, noise()), (torch.zeros_like, noise()), "only zeros"),
        ((torch.ones_like, noise()), (torch.ones_like, noise()), "hardly changes"),
        ((noise, ()), (noise, ()), "takes no tensor"),
        ((torch.mul, (noise(), 2)), (torch.mul, (noise(), 3)), "other arguments"),
        ((torch.sub, (noise(), noise())), (torch.sub, (SHARED, SHARED)), "cannot hold"),
        ((torch.neg, torch.tensor([300])), (torch.neg, torch.ones(1).byte()), "cannot hold"),
        (
            (lambda a, b: a - b, {"b": noise(), "a": noise()}),
            (torch.sub, (noise(), noise())),
            "taken in order they do not agree",
        ),
        (
            (nn.Embedding(50, 2), torch.tensor([40])),
            (nn.Embedding(9, 2), torch.tensor([3])),
            "beyond its vocabulary",
        ),
    ],
)
def test_no_difference_is_given_where_it_would_mislead(first, other, reason):
    with pytest.raises(NotComparable, match=reason):
        checked(first, other)


@pytest.mark.preloaded("torch")
def test_sides_that_take_turns_in_processes_of_their_own_are_checked_too():
    data = compared(f"{MODELS}:greedy(1, 1.0)", f"{MODELS}:greedy(1, 5.0)")
    assert data.took_turns and data.comparisons[0].outputs.verdict == "identical"


def test_a_graph_is_checked_against_its_torch_original(tmp_path):
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[2,3] b, float[2,3] a) => (float[2,3] gap, float[3,2] turned) {
            gap = Sub(a, b)
            turned = Transpose(a)
        }"""
    onnx.save(onnx.parser.parse_model(text), graph := tmp_path / "gap.onnx")
    data = compared(f"{MODELS}:gap", str(graph), f"{MODELS}:rectified(2)")
    assert [each.outputs.verdict for each in data.comparisons] == ["identical", "not-comparable"]
    assert "rectified(2) is not comparable: it takes 2x4, and side 1 2x3 and" in as_text(data)
    graph_side = data.sides[1]
    assert 0.2 < graph_side.overheads.empty_call_ms / graph_side.latency_ms < 3
    assert reason_ids(graph_side, data.sides[0]) == ["fixed-cost"]
    assert reason_ids(graph_side, data.sides[2]) == []  # That is another model.


def test_a_compiled_side_is_explained_by_its_own_graph_breaks():
    data = compared(*(f"{MODELS}:branching({each})" for each in (False, True)))
    eager, compiled = data.sides
    assert eager.overheads is None and compiled.overheads.graphs > 1
    assert reason_ids(compiled, eager) == ["graph-breaks"]


def test_int8_on_tiny_layers_is_explained_whichever_side_it_is():
    for order in (False, True), (True, False):
        data = compared(*(f"{MODELS}:tiny_layers({is_int8})" for is_int8 in order))
        (found,) = data.comparisons
        assert [each.id for each in found.reasons] == ["tiny-layers"]
        assert 0 < found.outputs.error < 0.1
        assert "Why compared_models.py:tiny_layers(True) is not faster" in as_text(data)
        assert "about 2,304 weights each" in as_text(data)


def reason_ids(side, other, ratio=1.2):
    verdict = "slower" if ratio > 1 else "faster"
    found = Comparison("", ratio, ratio, ratio, verdict, True)
    return [each.id for each in reasons_for(other, side, found)]


def result_of(model, **settings):
    caller = caller_of(model, noise(2, 4), **settings)
    with torch.no_grad():
        precision = examine_precision(caller)
    return SideResult(caller.conditions, Environment(), 5.0, 0.0, 1, (), precision=precision)


class Slow(nn.Linear):
    def forward(self, x):
        time.sleep(0.002 if self.weight.dtype == torch.float16 else 0.001)
        return super().forward(x)


def test_a_reason_needs_evidence_and_a_side_that_is_not_faster():
    wide = result_of(Slow(4, 4))
    for settings in ({"dtype": "float16"}, {"speedups": ("fp16",)}):
        half = result_of(Slow(4, 4), **settings)
        assert half.precision.ratio > 1.3
        assert reason_ids(half, wide) == ["slow-dtype"]
    assert reason_ids(half, wide, ratio=0.5) == reason_ids(half, half) == []
    quick = dataclasses.replace(half, precision=Precision("float16", 0.5, 0.9))
    assert reason_ids(quick, wide) == []
    assert result_of(Slow(4, 4), speedups=("autocast-fp16",)).precision.ratio > 1.3

    mostly_other = nn.Sequential(nn.Linear(4, 4))
    mostly_other.register_forward_hook(lambda *_: time.sleep(0.02))
    int8 = result_of(torch.ao.quantization.quantize_dynamic(mostly_other))
    assert reason_ids(int8, wide) == ["small-share"]


def test_a_launch_bound_side_is_explained_by_its_busy_time():
    def on_gpu(dtype, busy_ms):
        return made_up("cuda:0", dtype=dtype, busy_ms=busy_ms, precision=None)

    assert reason_ids(on_gpu("float16", 0.6), on_gpu("float32", None)) == ["launch-bound"]
    assert reason_ids(on_gpu("float32", 0.6), on_gpu("float32", 0.9)) == ["launch-bound"]
    assert reason_ids(on_gpu("float32", 0.9), on_gpu("float32", 0.9)) == []
    assert reason_ids(on_gpu("float16", 4.8), on_gpu("float32", 4.0)) == []


def made_up(device, *speedups, dtype=None, **fields):
    side = result_of(nn.Linear(4, 4), dtype=dtype)
    settings = dataclasses.replace(side.conditions.settings, speedups=speedups)
    conditions = dataclasses.replace(
        side.conditions, device=DeviceInfo(device, "made up"), settings=settings
    )
    return dataclasses.replace(side, conditions=conditions, **fields)


def test_a_graph_a_compiler_and_another_runtime_are_explained_only_by_what_was_measured():
    def layers(calls):
        rows = LayerTime("a", "Linear", 4.5, calls=calls), LayerTime("b", "ReLU", 0.5, calls=1)
        return made_up("cpu", profile=Profile("module", "host", rows))

    gpu = "cuda:0"
    for side, other, expected in [
        (made_up(gpu, "cuda-graph"), made_up(gpu, busy_ms=4.9), ["device-bound"]),
        (made_up(gpu, "cuda-graph"), made_up(gpu, busy_ms=3.0), []),
        (made_up(gpu, "compile", busy_ms=1.0), made_up(gpu, busy_ms=1.0), ["launch-bound"]),
        (made_up(gpu, "onnxruntime"), made_up(gpu), ["host-copies"]),
        (made_up("cpu", "onnxruntime"), made_up(gpu), ["other-device"]),
        (made_up("cpu"), made_up(gpu), []),
        (made_up("cpu", "compile"), layers(calls=1), ["library-kernels"]),
        (made_up("cpu", "compile"), layers(calls=500), []),
        (made_up("cpu", "compile"), made_up("cpu"), []),
    ]:
        assert reason_ids(side, other) == expected
        assert reason_ids(side, other, ratio=0.5) == []
