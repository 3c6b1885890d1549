"""Weights that fit several networks."""

import argparse
import json
import sys
from unittest import mock

import pytest
import torch
from checkpoint_samples import saved, vision
from loader_helpers import failure_of, load

timm = pytest.importorskip("timm")

PLAIN, BLURRED = "torchvision:resnet18", "timm:resnetblur18"


@pytest.fixture(scope="module")
def resnet():
    return vision("resnet18")


@pytest.fixture
def bare(resnet):
    """These are the tensors alone, as a dict comprehension or safetensors leaves them."""
    return dict(resnet.state_dict())


def taken_for(path):
    info = load(path).info
    assert info.fits == ()
    return info.architecture


def test_a_state_dict_s_own_list_of_modules_tells_its_network(resnet, tmp_path):
    wrapped = torch.nn.ModuleDict({"module": torch.nn.ModuleDict({"_orig_mod": resnet})})
    assert taken_for(saved(tmp_path, wrapped.state_dict())) == PLAIN
    stale = {"arch": "resnet18", "net": timm.create_model("resnetblur18").state_dict()}
    assert taken_for(saved(tmp_path, stale, "resnet18.pth")) == BLURRED


@pytest.mark.parametrize(
    ("settings", "name", "expected"),
    [
        ({"arch": "resnetblur18"}, "resnet18.pth", BLURRED),
        ({"args": argparse.Namespace(model="resnet18", teacher_model="resnetblur18")}, "a", PLAIN),
        ({"cfg": {"model": {"name": "timm/resnetblur18.a1"}}}, "best.pth", BLURRED),
        ({"arch": "mine"}, "best_ResNetBlur-18_e9.pth", BLURRED),
        ({}, "resnet18-f37072fd.pth", PLAIN),
    ],
)
def test_stored_settings_decide_and_then_the_name(settings, name, expected, bare, tmp_path):
    assert taken_for(saved(tmp_path, {**settings, "state_dict": bare}, name)) == expected


def test_safetensors_metadata_decides(bare, tmp_path):
    from safetensors.torch import save_file

    save_file(bare, tmp_path / "w.safetensors", {"architecture": "resnetblur18"})
    assert taken_for(tmp_path / "w.safetensors") == BLURRED


def test_a_name_inside_a_longer_one_does_not_count(tmp_path):
    state = timm.create_model("mobilenetv3_small_075").state_dict()
    path = saved(tmp_path, state, "tf_mobilenetv3_small_075.pth")
    assert taken_for(path) == "timm:tf_mobilenetv3_small_075"


def test_fits_that_compute_the_same_are_one(tmp_path):
    state = dict(timm.create_model("deit_tiny_patch16_224").state_dict())
    assert taken_for(saved(tmp_path, state)) == "timm:vit_tiny_patch16_224"


def test_a_probe_s_load_is_refused_with_the_choices(bare, tmp_path):
    failure = failure_of(load, saved(tmp_path, bare))
    assert (failure.id, failure.facts["candidates"]) == ("needs-architecture", [PLAIN, BLURRED])
    assert all(word in failure.text for word in (PLAIN, BLURRED, "--arch"))


def test_without_timm_its_networks_are_named_and_never_replaced(bare, tmp_path):
    with mock.patch.dict(sys.modules, timm=None):
        assert "resnetblur18" in " ".join(load(saved(tmp_path, bare)).info.notes)
        assert "needs timm" in failure_of(load, saved(tmp_path, bare, "resnetblur18.pt")).text


@pytest.mark.preloaded("torch", "torchvision")
def test_run_gives_each_one_s_cost_with_the_likeliest_first(bare, command, tmp_path):
    options = ("--device", "cpu", "--input", "1x3x32x32", "--iterations", 4, "--json")
    finished = command("run", saved(tmp_path, bare), *options)
    document = json.loads(finished.stdout)
    assert (finished.returncode, document["model"]["architecture"]) == (0, PLAIN)
    runs = [(run["name"], run["iterations"]) for run in document["runs"]]
    assert runs == [("resnet18", 4), ("resnetblur18", 4)]
    assert all(BLURRED in " ".join(run["notes"]) for run in document["runs"])
