import contextlib
import pickle
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from checkpoint_samples import (
    SAMPLES,
    MakesMarker,
    as_bytes,
    digits,
    own_network,
    replace_member,
    saved,
    vision,
    written,
)
from loader_helpers import failure_of, fresh_imports, load, prepare  # noqa: F401

from latencygui.records.errors import Failure


def beside_weights(**options):
    return lambda folder, payload: saved(
        folder, {"net": vision().state_dict(), "x": payload}, **options
    )


def in_module(folder, payload):
    model = digits()
    model.extra = payload
    return saved(folder, model)


def in_plain_pickle(folder, payload):
    return written(folder, pickle.dumps({"net": vision().state_dict(), "x": payload}))


def in_export(folder, payload):
    path = SAMPLES["exported"](folder).path
    example = ("sample_inputs/model.pt", "serialized_example_inputs.pt")  # its new and old names
    replace_member(path, example, as_bytes(((torch.ones(1), payload), {})))
    return path


def in_hub_folder(kind):
    def write(folder, payload):
        state = SAMPLES[kind](folder).model.state_dict()
        for path in folder.glob("model*"):
            path.unlink()
        saved(folder, {**state, "x": payload}, "pytorch_model.bin")
        return folder / "config.json"

    return write


def in_second_shard(folder, payload):
    saved(folder, {"x": payload}, "w-00002-of-00002.bin")
    return saved(folder, vision().state_dict(), "w-00001-of-00002.bin")


CONTAINERS = {
    "zip": beside_weights(),
    "zip, protocol 4": beside_weights(pickle_protocol=4),
    "legacy": beside_weights(_use_new_zipfile_serialization=False),
    "named safetensors": beside_weights(name="model.safetensors"),
    "module": in_module,
    "plain pickle": in_plain_pickle,
    "export": in_export,
    "timm": in_hub_folder("timm_folder"),
    "transformers": in_hub_folder("transformers_folder"),
    "shard": in_second_shard,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_pickle_runs_only_with_consent(container, tmp_path):
    marker = tmp_path / "marker"
    path = CONTAINERS[container](tmp_path, MakesMarker(marker))
    for arch in (None, "torchvision:squeezenet1_1"):
        failure = failure_of(load, path, arch=arch)
        assert failure.id == "needs-trust"
        assert any(name.endswith(".mkdir") for name in failure.facts["runs"])
        assert not marker.exists()
    with contextlib.suppress(Failure):  # some containers make no sense with the payload in them
        load(path, trust=True)
    assert marker.exists()


@pytest.mark.parametrize("member", ["/data.pkl", "/constants.pkl"])
def test_a_pickle_inside_torchscript_does_not_run(member, tmp_path):
    path = SAMPLES["torchscript_traced"](tmp_path).path
    replace_member(path, member, pickle.dumps(MakesMarker(tmp_path / "marker"), 2))
    assert failure_of(load, path).id == "needs-trust"
    assert not (tmp_path / "marker").exists()


def test_a_pickle_inside_a_pickled_storage_does_not_run(tmp_path):
    class Nested:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (as_bytes(MakesMarker(tmp_path / "marker")),)

    assert failure_of(load, written(tmp_path, pickle.dumps(Nested()))).id == "unreadable"
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    "name",
    [
        "torch.nn.modules.module.warnings",
        "torch.hub.load",
        "torchvision.models.resnet.resnet18",
        "torchvision.models.feature_extraction.DualGraphModule",
        "timm.models._features_fx.FeatureGraphNet",
    ],
)
def test_not_everything_in_a_known_library_is_allowed(name, tmp_path):
    module, _, attribute = name.rpartition(".")
    path = written(tmp_path, f"\x80\x02c{module}\n{attribute}\n.".encode("latin-1"))
    assert failure_of(load, path).facts["runs"] == [name]


def test_a_module_is_not_run_with_stand_ins_inside(tmp_path):
    path = in_module(tmp_path, np.arange(3))
    assert failure_of(load, path).id == "needs-trust"
    assert prepare(load(path, trust=True)).call.extra.tolist() == [0, 1, 2]


def test_an_input_file_never_runs_code(tmp_path):
    payload = MakesMarker(tmp_path / "marker")
    np.save(tmp_path / "x.npy", np.array([payload]), allow_pickle=True)
    for path in (saved(tmp_path, [torch.ones(1), payload]), tmp_path / "x.npy"):
        assert failure_of(prepare, load("demo:rollout"), str(path)).id == "usage"
    assert not (tmp_path / "marker").exists()


def test_code_beside_a_checkpoint_is_not_imported_unasked(tmp_path):
    path, _ = own_network(tmp_path)
    (tmp_path / "segmenter.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    sys.path.insert(0, str(tmp_path))
    assert failure_of(load, path).facts == {"runs": ["segmenter.Segmenter"], "path": str(path)}
    assert not (tmp_path / "marker").exists()


def test_consent_is_kept_only_when_asked_and_only_for_that_content(tmp_path, private_home):
    path = SAMPLES["torchscript_traced"](tmp_path).path
    load(path, trust=True)
    assert not list(private_home.iterdir())
    load(path, trust=True, remember=True)
    assert load(shutil.copy(path, tmp_path / "renamed.pt")).info.name == "Sequential"
    SAMPLES["torchscript_traced"](tmp_path)
    assert failure_of(load, path).id == "needs-trust"


def test_a_class_that_is_not_installed_does_not_block_the_weights(tmp_path):
    _, stranger = own_network(tmp_path, "absent_library")
    module = type(sys)("absent_library")
    module.Segmenter = type(stranger)
    with mock.patch.dict(sys.modules, absent_library=module):
        path = saved(tmp_path, {"model": vision().state_dict(), "head": type(stranger)})
    assert load(path, trust=True).info.name == "squeezenet1_1"
