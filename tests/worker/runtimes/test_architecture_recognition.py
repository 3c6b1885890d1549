import json
import re
from unittest import mock

import pytest
import torch
import torchvision
from checkpoint_samples import quietly, saved, under, vision
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401
from torch import nn

from latencygui.records.folders import resource
from latencygui.worker.runtimes.torch.architectures.index import find_matches
from latencygui.worker.runtimes.torch.architectures.keys import Weights, readings


@pytest.fixture(autouse=True)
def no_downloads():
    with mock.patch("torch.hub.download_url_to_file", side_effect=AssertionError("downloads")):
        yield


def hollow(name, **options):
    with torch.device("meta"), quietly():
        return torchvision.models.get_model(name, **options)


def names_for(state):
    renamed = next(readings(Weights(state))).state
    return [str(match.architecture) for match in find_matches(renamed)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet50", {}),
        ("resnext50_32x4d", {"num_classes": 3}),
        ("vit_b_32", {"image_size": 384}),
        ("googlenet", {"aux_logits": False}),
        ("r3d_18", {"num_classes": 11}),
        ("fcn_resnet50", {"aux_loss": True, "num_classes": 4}),
        ("maskrcnn_resnet50_fpn", {"num_classes": 2}),
    ],
)
def test_the_index_finds_the_builder_and_its_options(name, options):
    backbone = {"weights_backbone": None} if "_resnet50" in name else {}
    arguments = ", ".join(f"{key}={value}" for key, value in options.items())
    expected = f"torchvision:{name}" + (f"({arguments})" if options else "")
    assert names_for(hollow(name, **options, **backbone).state_dict())[0] == expected


@pytest.mark.parametrize(
    ("name", "new", "old"),
    [
        ("densenet121", r"(denselayer\d+\.(?:norm|conv))([12])", r"\1.\2"),
        ("vit_b_32", r"mlp\.0\.", "mlp.linear_1."),
        ("retinanet_resnet50_fpn", r"(_blocks\.\d|_head\.conv\.0)\.0\.", r"\1."),
    ],
)
def test_old_key_names_are_understood(name, new, old):
    model = hollow(name, **({"weights_backbone": None} if "fpn" in name else {}))
    state = {re.sub(new, old, key): value for key, value in model.state_dict().items()}
    assert state.keys() != model.state_dict().keys()
    assert names_for(state)[0] == f"torchvision:{name}"


def test_a_detector_from_trained_weights_gets_frozen_norms_and_a_choice(tmp_path):
    name = "fasterrcnn_mobilenet_v3_large_fpn"
    state = vision(name, weights_backbone=None, num_classes=2).state_dict()
    path = saved(tmp_path, {key: value for key, value in state.items() if "tracked" not in key})
    loaded = load(path, fit=0)
    assert "_320_fpn" in " ".join(loaded.info.notes)
    assert not any(isinstance(part, nn.BatchNorm2d) for part in prepare(loaded).call.modules())
    assert load(path, arch=loaded.info.arch_choices[1]).info.name.endswith("_320_fpn")


@pytest.mark.parametrize("full_tail", [False, True])
def test_ssdlite_takes_a_list_of_images_with_either_tail(full_tail, tmp_path):
    name = f"torchvision:ssdlite320_mobilenet_v3_large(num_classes=2, reduced_tail={not full_tail})"
    state = prepare(load(name)).call.state_dict()
    path = saved(tmp_path, {key: value for key, value in state.items() if "tracked" not in key})
    prepared = prepare(load(path), "[3x50x60, 3x70x40]")
    assert len(call(prepared)) == 2
    assert prepared.variants[0][0][0][1].min() >= 0
    assert_code_rebuilds(prepared)


def test_an_auxiliary_head_may_keep_its_old_class_count(tmp_path):
    model = vision("googlenet", init_weights=False)
    model.fc = nn.Linear(1024, 5)
    prepared = prepare(load(saved(tmp_path, model.state_dict())), "1x3x64x64")
    torch.testing.assert_close(call(prepared), call(prepared, model))


def test_a_known_backbone_is_not_passed_off_as_the_whole_network(tmp_path):
    path = saved(
        tmp_path, {**under("backbone.", vision()), **under("volumetric.", nn.Linear(1000, 1))}
    )
    failure = failure_of(load, path)
    assert failure.id == "needs-architecture"
    assert failure.facts["unexpected"] == ["volumetric.weight", "volumetric.bias"]
    notes = load(path, arch=failure.facts["candidates"][0]).info.notes
    assert "Only the part under 'backbone.'" in " ".join(notes)


def test_a_changed_layer_is_named_and_not_guessed_at(tmp_path):
    model = vision()
    model.features[0] = nn.Conv2d(3, 64, 5)
    facts = failure_of(load, saved(tmp_path, model.state_dict())).facts
    assert facts["candidates"][0] == "torchvision:squeezenet1_1"
    assert facts["mismatched"] == ["features.0.weight: 64x3x5x5 in the file, 64x3x3x3 in the model"]


def test_missing_weights_are_never_filled_in(tmp_path):
    state = vision().state_dict()
    del state["classifier.1.bias"]
    for arch in (None, "torchvision:squeezenet1_1"):
        failure = failure_of(load, saved(tmp_path, state), arch=arch)
        assert failure.facts["missing"] == ["classifier.1.bias"]


@pytest.mark.parametrize("name", ["torchvision:squeezenet1_0", "timm:test_resnet"])
def test_a_library_name_says_that_its_weights_are_random(name):
    loaded = load(name)
    assert loaded.info.random_weights
    assert "random" in loaded.info.notes[0]
    assert_code_rebuilds(prepare(loaded))


def test_a_misspelt_name_gets_suggestions():
    failure = failure_of(load, "torchvision:resnet_50")
    assert (failure.id, "resnet50" in failure.text) == ("usage", True)


def test_the_first_screen_s_list_has_true_counts():
    listing = json.loads(resource("torchvision_models.json").read_text())
    count = sum(weight.numel() for weight in hollow("resnet50").parameters())
    assert {"name": "resnet50", "parameters": count, "task": "classification"} in listing
