"""ONNX files and exports, loaded in this process."""

import os
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx_graphs import WEIGHT, embedding, linear, with_external_data

from latencygui.probes.compare.plan_side import plan_side
from latencygui.probes.compare.spec import SideSpec
from latencygui.probes.compare.worker.open_dimensions import sized_like_torch
from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.text.loop_code import loop_code
from latencygui.text.wording import describe_inputs
from latencygui.worker.runtimes.onnx.session import CUDA, describe_provider, open_session
from latencygui.worker.timing.rounds import Side
from latencygui.worker.timing.subject import Subject, set_threads


def prepared(source, runtime="", **settings):
    side = plan_side(1, ModelRequest(str(source)), Settings(), [f"runtime={runtime}"])
    subject = Subject.load(side.request, print, Pulse())
    return subject.prepare(Settings("cpu", **settings).check())


def refusal(source, **settings):
    with pytest.raises(Failure) as caught:
        prepared(source, **settings)
    assert caught.value.is_bad_input
    return caught.value.text


def output_of(caller):
    """Calls the model, and checks that the code that is shown computes the same."""
    output, variables = caller.run(**caller.variants[0][1]), {}
    exec(loop_code(caller.conditions, iterations=1), variables)
    torch.testing.assert_close(variables["y"], output)
    return output


def shapes_of(caller):
    return [each.shape for each in caller.conditions.workload.inputs]


@pytest.mark.parametrize("make", [linear, with_external_data, lambda p: linear(p, "input.1")])
def test_a_graph_computes_with_its_weights_whatever_the_file_is_called(make, tmp_path):
    path = make(tmp_path / "net.onnx").rename(tmp_path / "net.pt")
    caller = prepared(path, inputs=("batch=3",))
    (x,) = caller.variants[0][1].values()
    assert x.shape == (3, 32) and caller.conditions.model.parameters == 512
    torch.testing.assert_close(output_of(caller), x @ torch.from_numpy(WEIGHT))
    assert shapes_of(prepared(path, inputs=prepared(path).conditions.workload.input_specs)) == [
        (1, 32)
    ]


def test_named_dimensions_are_guessed_set_or_taken_from_another_input(tmp_path):
    path = embedding(tmp_path / "net.onnx")
    caller = prepared(path, inputs=("batch=2",))
    origin = caller.conditions.workload.input_origin
    assert origin == "from the graph, with batch=2, sequence=128 (guessed)"
    assert "input_ids [batch, sequence]" in caller.conditions.model.notes[0]
    ids, mask = caller.variants[0][1].values()
    assert ids.max() == 31 and mask.all() and output_of(caller).shape == (2, 2, 16)

    np.save(tmp_path / "ids.npy", np.ones((3, 5), "int32"))
    np.savez(tmp_path / "both.npz", attention_mask=np.ones((3, 5)), input_ids=np.zeros((3, 5)))
    for text in ("3x5", "attention_mask=3x5", f"{tmp_path}/ids.npy", f"{tmp_path}/both.npz"):
        caller = prepared(path, inputs=(text,))
        assert shapes_of(caller) == [(3, 5)] * 2 and output_of(caller).shape == (3, 3, 16)
    varied = prepared(path, vary_shapes=2).variants
    assert [kwargs["attention_mask"].shape for _, kwargs in varied] == [(1, 128), (1, 127)]


def test_a_dimension_that_is_a_formula_follows_its_names(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[1, "past + new"] mask, float[1, past] old, float[1, new] x,
           float[1, "2*new + 1"] z, float scale) => (float[1, n] y) {
            both = Concat<axis=1>(old, x)
            y = Mul(both, mask)
        }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "net.onnx")
    assert output_of(prepared(path)).shape == (1, 256)
    inputs = prepared(path, inputs=("past=7", "x=1x2")).conditions.workload.inputs
    assert [each.shape for each in inputs] == [(1, 9), (1, 7), (1, 2), (1, 5), ()]
    assert describe_inputs(inputs).endswith("scale=():float32")


def test_compare_does_not_size_a_graph_that_takes_no_input(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g () => (float[2] y) { y = RandomNormal<shape=[2]>() }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "net.onnx")
    own, beside = prepared(path).conditions, prepared("demo:rollout").conditions
    side = SideSpec(ModelRequest(str(path)), Settings(), "Side 2")
    assert beside.workload.inputs and sized_like_torch(side, own, [beside]) is None


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"inputs": ("batch=2, rows=3",)}, "holds several inputs"),
        ({"inputs": ("1x31",)}, "x cannot have the shape 1x31. The graph takes x [batch, 32]"),
        ({"inputs": ("2x32", "batch=3")}, "while batch is 3"),
        ({"inputs": ("rows=3",)}, "No input or dimension is called rows"),
        ({"inputs": ("1x32", "1x32")}, "too many inputs"),
        ({"inputs": ("1x32:int64",)}, "x must be float32, not int64"),
        ({"dtype": "float16"}, "fixes its dtype"),
        ({"grad": True}, "records no gradients"),
        ({"speedups": ("compile",)}, "compile changes a torch model"),
        ({"generate": 4}, "Generating calls a torch model's own generate()"),
        ({"runtime": "torch"}, "which PyTorch cannot run"),
        ({"runtime": "trt"}, "There is no runtime called 'trt'"),
    ],
)
def test_what_a_graph_cannot_do_is_refused_with_the_cause(settings, cause, tmp_path):
    assert cause in refusal(linear(tmp_path / "net.onnx"), **settings)


def test_a_file_is_refused_wherever_it_is_cut_off(tmp_path):
    whole = linear(path := tmp_path / "net.onnx").read_bytes()
    for size in [*range(3, 80), 1000, *range(len(whole) - 80, len(whole))]:
        path.write_bytes(whole[:size])
        assert "net.onnx is an ONNX model that is cut off" in refusal(path)
    path.write_bytes(whole[:2])
    assert "net.onnx is cut off" in refusal(path)


def test_what_lies_around_a_graph_leads_to_it_and_a_fault_is_not_buried(tmp_path):
    path = linear(tmp_path / "net.onnx")
    assert "Open one of them: net.onnx" in refusal(tmp_path)
    (data := tmp_path / "net.onnx.data").write_bytes(b"weights")
    assert "Open the .onnx beside it" in refusal(data)
    model = onnx.load(path)
    model.opset_import[0].version = 999
    onnx.save(model, path)
    assert "Opset 999" in (text := refusal(path)) and "::" not in text


def test_external_data_must_be_whole_and_inside_the_folder(tmp_path):
    path = with_external_data(tmp_path / "model" / "net.onnx")
    data, outside = path.with_name("weights.data"), tmp_path / "weights.data"
    data.rename(outside)
    assert "keeps weights in 'weights.data', which is missing" in refusal(path)
    data.write_bytes(outside.read_bytes()[:100])
    assert "is cut off: it has 100 bytes of at least 2,048" in refusal(path)
    if os.name == "posix":
        data.unlink()
        data.symlink_to(outside)
        assert "points outside its folder" in refusal(path)
    model = onnx.load(path, load_external_data=False)
    for location in ("../weights.data", str(outside)):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert f"{location!r}, which points outside its folder" in refusal(path)


def test_a_missing_runtime_gets_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    text = refusal(linear(tmp_path / "net.onnx"))
    assert "needs onnxruntime, which is not installed" in text and "install onnxruntime" in text


def test_each_thread_count_gets_a_session_that_does_not_spin(tmp_path, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: set_threads(threads))
    caller = prepared(linear(tmp_path / "net.onnx"), threads=1)
    Side(caller.with_settings(threads=2)).time_calls(1)  # as a sweep does
    sessions = caller.model.__globals__["session_with"]
    assert sessions.cache_info().currsize == 2
    options = sessions(2).get_session_options()
    assert options.intra_op_num_threads == 2
    assert options.get_session_config_entry("session.force_spinning_stop") == "1"


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_fall_back_to_the_cpu_is_refused_and_nodes_that_leave_are_named(tmp_path):
    import onnxruntime

    path = linear(tmp_path / "net.onnx")
    session = prepared(path).model.__globals__["session_with"](1)
    note = describe_provider(session, CUDA, "1")
    assert "left that for the CPU: product (MatMul)" in note and "back is in the time" in note
    if CUDA not in onnxruntime.get_available_providers():
        with pytest.raises(Failure, match="would have run on the CPU"):
            open_session(str(path), path.name, torch.device("cuda"))


@pytest.mark.cuda
def test_beside_a_gpu_the_note_says_which_of_the_two_ran(tmp_path):
    subject = Subject.load(ModelRequest(str(linear(tmp_path / "net.onnx"))), print, Pulse())
    note = subject.prepare(Settings()).conditions.model.notes[-1]
    assert ("not on the GPU" if subject.model.info.cpu_only else CUDA) in note
    if subject.model.info.cpu_only:
        with pytest.raises(Failure, match="install onnxruntime-gpu"):
            subject.prepare(Settings("cuda"))


OWN = """
import torch, types
class Net(torch.nn.Linear):
    def forward(self, x, extra, scale):
        if scale is None and x.sum() > 0:
            return x
        return types.SimpleNamespace(y=super().forward(x) * scale, z=extra["z"] + 1)
def net(scale):
    torch.manual_seed(0)
    return Net(4, 2), {"x": torch.ones(3, 4), "extra": {"z": torch.ones(1)}, "scale": scale}
"""


def test_an_export_computes_what_torch_does_or_says_why_not(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    source = f"{tmp_path / 'own.py'}:net"
    original, caller = prepared(f"{source}(2)"), prepared(f"{source}(2)", "onnxruntime")
    wanted = original.run(**original.variants[0][1])
    torch.testing.assert_close(output_of(caller), [wanted.y, wanted.z])
    assert "outputs differ from torch's by at most" in " ".join(caller.conditions.model.notes)
    assert "one input shape only" in refusal(f"{source}(2)", runtime="onnxruntime", vary_shapes=2)
    assert "cannot be exported to ONNX: " in refusal(f"{source}(None)", runtime="onnxruntime")
