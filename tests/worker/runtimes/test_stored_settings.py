"""What a checkpoint says about its arguments and its input, and weights that are packed."""

import argparse
import json

import pytest
import torch
from checkpoint_samples import OWN_SOURCE, own_network, saved
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401

from latencygui.engine.open_question import OpenQuestion
from latencygui.records.imported import versions_of
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.formats.pickles.allowed_names import placeholder
from latencygui.worker.runtimes.torch.formats.stored_settings import StoredSettings

LIGHTNING = f"""import torch
{OWN_SOURCE}
class Lit(Segmenter):
    def __init__(self, pretrained=False, **options):
        assert not pretrained
        super().__init__(**options)
        self.example_input_array = torch.zeros(2, 3, 20, 20)
"""


def checkpoint(folder, beside, **options):
    model = own_network(folder, whole=False, **options)[1]
    return saved(folder, {"state_dict": model.state_dict(), **beside}), model


def test_hyperparameters_build_the_class_and_its_example_is_the_input(tmp_path):
    stored = {"classes": 5, "stride": 4, "pretrained": True}
    path, model = checkpoint(tmp_path, {"hyper_parameters": stored}, classes=5, stride=4)
    (tmp_path / "lit.py").write_text(LIGHTNING)
    loaded = load(path, arch=f"{tmp_path}/lit.py:Lit", remember=True)
    prepared = prepare(loaded)
    assert loaded.info.notes == ("Built with the file's classes=5, stride=4.",)
    assert call(prepared).shape == (2, 5, 5, 5) and call(prepared).equal(call(prepared, model))
    assert_code_rebuilds(prepared)
    checkpoint(tmp_path, {"hyper_parameters": {"stride": 2}}, stride=2)
    assert call(prepare(load(path))).shape == (2, 2, 10, 10)


@pytest.mark.parametrize(
    ("beside", "arguments", "output", "note"),
    [
        ({"args": argparse.Namespace(stride=2, img_size=96)}, "", (48, 48), "file's stride=2"),
        ({"cfg": {"data": {"stride": 8}, "model": {"stride": 2}}}, "", (112, 112), "stride=2"),
        ({"config": {"stride": 2, "input_shape": [16, 24, 3]}}, "(2, 1)", (16, 24), "says stride"),
        ({"config": {"classes": 9, "image_size": 32, "crop_size": 16}}, "", (16, 16), "without"),
        ({"config": {"stride": torch.ones(1), "input_size": 3}}, "", (224, 224), "its default"),
    ],
)
def test_settings_are_used_or_a_note_says_why_not(beside, arguments, output, note, tmp_path):
    path, _ = checkpoint(tmp_path, beside)
    loaded = load(path, arch=f"{tmp_path}/segmenter.py:Segmenter{arguments}")
    assert call(prepare(loaded)).shape[2:] == output and note in " ".join(loaded.info.notes)


def test_a_question_shows_the_settings_but_no_secret(tmp_path):
    config = {"in_ch": 3, "img_size": 96, "lr": 0.1, "hf_token": "secret", "loop": []}
    config["loop"].append(config["loop"])
    failure = failure_of(load, checkpoint(tmp_path, {"config": config, "epoch": 3})[0])
    assert failure.text.endswith("calls the model. The file says in_ch=3, img_size=96.")
    assert "SCRIPT.py:LINE" in failure.text and "secret" not in json.dumps(failure.facts)


def test_settings_are_read_from_omegaconf_and_from_json_texts():
    def boxed(name, **state):
        box = placeholder(f"omegaconf.{name}")()
        box.__setstate__(state)
        return box

    config = boxed("dictconfig.DictConfig", _content={"depth": boxed("nodes.AnyNode", _val=3)})
    assert StoredSettings.of({"cfg": config}).values["depth"] == 3
    assert StoredSettings.of({"config": '{"depth": 4}'}).values["depth"] == 4


def test_a_worker_takes_an_answer_only_if_the_same_code_would_run(tmp_path):
    (code := tmp_path / "net.py").write_text("")
    asked = ModelRequest("a.pt", f"{code}:Net")
    question = OpenQuestion(asked, versions_of([str(code)]))
    assert question.is_answered_by(ModelRequest("a.pt", f"{code}:Net(2)"))
    assert not question.is_answered_by(ModelRequest("a.pt", "other.py:Net"))
    assert not question.is_answered_by(ModelRequest("b.pt", asked.arch))
    code.write_text("edited")
    assert not question.is_answered_by(asked)


@pytest.mark.filterwarnings("ignore")
def test_a_quantized_lstm_loads_and_its_weights_are_counted(tmp_path):
    code = "from torch.nn import *\nnet = lambda: Sequential(Linear(4, 8), LSTM(8, 8))"
    (tmp_path / "lstm.py").write_text(code)
    exec(code, variables := {})
    model = torch.ao.quantization.quantize_dynamic(variables["net"]())
    loaded = load(saved(tmp_path, model.state_dict()), arch=f"{tmp_path}/lstm.py:net", trust=True)
    prepared = prepare(loaded, "3x1x4")
    assert loaded.info.parameters == 616 and call(prepared)[0].equal(call(prepared, model)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamically_quantized_weights_load_into_their_float_class(dtype, tmp_path):
    code = "from torch.nn import *\nnet = lambda: Sequential(Linear(8, 8), ReLU(), Linear(8, 2))"
    (tmp_path / "mlp.py").write_text(code)
    exec(code, variables := {})
    model = torch.ao.quantization.quantize_dynamic(variables["net"](), {"0"}, dtype=dtype)
    path = saved(tmp_path, {f"module.{key}": each for key, each in model.state_dict().items()})
    loaded = load(path, arch=f"{tmp_path}/mlp.py:net")
    prepared = prepare(loaded)
    assert (loaded.info.parameters, loaded.info.cpu_only) == (90, True)
    assert call(prepared).equal(call(prepared, model))
    assert_code_rebuilds(prepared)

    saved(tmp_path, {**model.state_dict(), "0.scale": torch.tensor(0.1)})
    assert "statically" in failure_of(load, path, arch=f"{tmp_path}/mlp.py:net").text
