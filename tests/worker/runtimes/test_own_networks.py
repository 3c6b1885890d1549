import gc
import shutil
import subprocess
import sys

import pytest
import torch
from checkpoint_samples import OWN_SOURCE, own_network, saved, under
from conftest import ROOT
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401

from latencygui.ui.dialogs.source_classes import list_definitions

FORMS = """\
import torch
from torch import nn

class Scaled(nn.Module):
    def __init__(self, width, label="it's"):
        super().__init__()
        self.layer = nn.Linear(width, 2)

    def forward(self, x, *, scale=1.0):
        return self.layer(x) * scale

class Wider(Scaled):
    pass

instance = Scaled(3).eval()

def factory(width=4):
    return Scaled(width)

def with_tensor():
    return Scaled(5), torch.ones(2, 5)

def with_keywords():
    return Scaled(5), {"x": torch.ones(2, 5), "scale": 2.0}

def with_nothing():
    return (lambda: torch.ones(3) * 2), ()

def closure():
    net = Scaled(6)
    return lambda x: net(x)

def product(a, b):
    return a @ b

def work():
    calls.append(1)

calls = []
if __name__ == "__main__":
    script_model = Scaled(1)
"""


def source(folder, text, name="net.py"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("name", "specs", "shapes"),
    [
        ("instance", [], [(1, 3)]),
        ("Scaled(7, label='a\\'b: c.py')", [], [(1, 7)]),
        ("factory", [], [(1, 4)]),
        ("factory(width=9)", ["3x9", "scale=float(0.5)"], [(3, 9)]),
        ("with_tensor", [], [(2, 5)]),
        ("with_keywords", [], [(2, 5)]),
        ("with_nothing", [], []),
        ("closure", [], [(1, 6)]),
        ("product", ["2x3", "b=3x4"], [(2, 3), (3, 4)]),
    ],
)
def test_each_form_of_name(name, specs, shapes, tmp_path):
    path = source(tmp_path, FORMS, 'it\'s "a" folder/net.py')
    loaded = load(f"{path}:{name}")
    for dtype in (None, "float64"):
        prepared = prepare(loaded, *specs, dtype=dtype)
        assert [info.shape for info in prepared.workload.inputs] == shapes
        assert_code_rebuilds(prepared)


def test_a_function_that_returns_nothing_is_not_run_while_loading(tmp_path):
    prepared = prepare(load(f"{source(tmp_path, FORMS)}:work"))
    assert (prepared.variants, prepared.call.__globals__["calls"]) == ([((), {})], [])


@pytest.mark.parametrize(
    ("name", "id", "words"),
    [
        (":Absent", "usage", "Scaled"),
        ("", "usage", "net.py:NAME"),
        (":Scaled", "usage", "width=..."),
        (":Scaled(open('x'))", "usage", "literals"),
        (":Scaled(-1)", "model-failed", "negative"),
        (":calls", "usage", "cannot be called"),
    ],
)
def test_a_wrong_name_gets_its_cure(name, id, words, tmp_path):
    failure = failure_of(load, f"{source(tmp_path, FORMS)}{name}")
    assert (failure.id, words in failure.text) == (id, True), failure.text


@pytest.mark.parametrize("text", ["import sys; sys.exit(3)", "import absent_package", "def ("])
def test_a_file_that_fails_to_import_is_a_failed_model(text, tmp_path):
    failure = failure_of(load, f"{source(tmp_path, text)}:Net")
    assert (failure.id, "net.py" in failure.detail) == ("model-failed", True)


@pytest.mark.parametrize("has_init", [True, False])
def test_sibling_and_relative_imports(has_init, tmp_path):
    if has_init:
        source(tmp_path, "", "package/__init__.py")
    source(tmp_path, OWN_SOURCE, "package/blocks.py")
    source(tmp_path, "CLASSES = 5", "package/sibling.py")
    text = "from .blocks import Segmenter\nimport sibling\nnet = Segmenter(sibling.CLASSES)"
    assert call(prepare(load(f"{source(tmp_path, text, 'package/net.py')}:net"))).shape[1] == 5


def test_a_training_script_s_argparse_sees_none_of_our_options(tmp_path):
    text = "import argparse\nargparse.ArgumentParser().parse_args()\n" + OWN_SOURCE
    assert load(f"{source(tmp_path, text, 'random.py')}:Segmenter").info.parameters == 122
    assert hasattr(sys.modules["random"], "shuffle")


def test_an_edit_of_the_same_length_within_a_second_is_seen(tmp_path):
    for classes in (2, 3):
        path = source(tmp_path, OWN_SOURCE.replace("classes=2", f"classes={classes}"))
        assert call(prepare(load(f"{path}:Segmenter"))).shape[1] == classes


def test_disagreeing_keys_and_shapes_are_listed(tmp_path):
    _, model = own_network(tmp_path, classes=5)
    state = under("module.", model)
    state["module.gate"] = state.pop("module.encode.bias")
    facts = failure_of(
        load, saved(tmp_path, state), arch=f"{tmp_path}/segmenter.py:Segmenter"
    ).facts
    assert (facts["missing"], facts["unexpected"]) == (["encode.bias"], ["gate"])
    assert facts["mismatched"][0] == "decode.bias: 5 in the file, 2 in the model"


def test_a_pickle_from_main_names_its_class_and_fits_a_renamed_one(tmp_path):
    path, model = own_network(tmp_path, "__main__", classes=3)
    assert failure_of(load, path, trust=True).facts["class_name"] == "Segmenter"
    renamed = source(tmp_path, OWN_SOURCE.replace("Segmenter", "Net"))
    loaded = load(path, arch=f"{renamed}:Net(classes=3)")
    assert "built afresh" in " ".join(loaded.info.notes)
    prepared = prepare(loaded)
    torch.testing.assert_close(call(prepared), call(prepared, model))
    assert_code_rebuilds(prepared)


def test_the_architecture_is_remembered_through_a_move_and_further_training(tmp_path):
    path, _ = own_network(tmp_path, whole=False, classes=3)
    arch = f"{tmp_path}/segmenter.py:Segmenter(3)"
    load(path, arch=arch)
    assert failure_of(load, path).id == "needs-architecture"
    load(path, arch=arch, remember=True)
    assert load(shutil.copy(path, tmp_path / "best.pt")).info.architecture == arch
    _, retrained = own_network(tmp_path, whole=False, classes=3)
    prepared = prepare(load(path))
    torch.testing.assert_close(call(prepared), call(prepared, retrained))
    own_network(tmp_path, whole=False, classes=4)
    assert failure_of(load, path).facts["mismatched"]


def test_tied_weights_saved_once_stay_tied(tmp_path):
    text = """from torch import nn
def tied():
    model = nn.Sequential(nn.Embedding(11, 4), nn.Linear(4, 11, bias=False))
    model[1].weight = model[0].weight
    return model"""
    table = torch.randn(11, 4)
    loaded = load(saved(tmp_path, {"0.weight": table}), arch=f"{source(tmp_path, text)}:tied")
    assert loaded.info.parameters == 44
    assert torch.equal(prepare(loaded).call[1].weight, table)


def test_definitions_are_listed_without_running_the_file(tmp_path):
    found = list_definitions(source(tmp_path, "raise SystemExit\n" + FORMS))
    assert [each.name for each in found[:4]] == ["Scaled", "Wider", "instance", "factory"]
    assert (found[1].signature, found[1].needs_arguments) == ('(width, label="it\'s")', True)
    assert (found[3].signature, found[3].needs_arguments) == ("(width=4)", False)
    assert "script_model" not in [each.name for each in found]
    assert failure_of(list_definitions, source(tmp_path, "class (")).id == "unreadable"


def test_demos_and_own_code_need_only_torch_and_numpy(tmp_path):
    script = f"""
import sys, torch
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes import torch as models
for name in ("demo:rollout", {f"{source(tmp_path, OWN_SOURCE)}:Segmenter"!r}):
    models.load(ModelRequest(name), print).prepare(torch.device("cpu"), None, [], 0)
assert not {{"torchvision", "timm", "transformers", "safetensors", "PIL"}} & sys.modules.keys()
"""
    root = ROOT
    assert subprocess.run([sys.executable, "-c", script], cwd=root, check=False).returncode == 0


DEFERRED = """\
import concurrent.futures, time, torch
done = []

def generator(steps=2):
    yield done.append(1)

async def coroutine():
    done.append(1)

async def stream():
    yield done.append(1)

def wrapper():
    return coroutine()

def future():
    return concurrent.futures.ThreadPoolExecutor().submit(lambda: done.append(time.sleep(0.2)))
"""


@pytest.mark.parametrize("name", ["generator", "coroutine", "stream", "wrapper", "future"])
def test_a_function_that_defers_its_work_is_the_work_to_time(name, tmp_path, recwarn):
    source(tmp_path, DEFERRED)
    loaded = load(f"{tmp_path}/net.py:{name}")
    module = sys.modules["net"]
    assert len(module.done) == len(loaded.info.notes) == (name == "future")
    assert loaded._built.model is getattr(module, name)
    assert loaded._built.own_inputs == ()
    gc.collect()
    assert not [each for each in recwarn if "never awaited" in str(each.message)]


def test_a_bare_named_tuple_is_refused_with_its_cure(tmp_path):
    code = "import collections\nPair = collections.namedtuple('Pair', 'left right')\n"
    code += "def whole(): return (lambda pair: pair.left), Pair(1, 2)\n"
    code += "def parts(): return (lambda left, right: right), Pair(1, 2)\n"
    source(tmp_path, code)
    assert "(pair,)" in failure_of(load, f"{tmp_path}/net.py:whole").text
    assert call(prepare(load(f"{tmp_path}/net.py:parts"))) == 2
