"""Every loader that is offered runs as it is, and gives the model's outputs."""

import contextlib

import pytest
import torch
from checkpoint_samples import SAMPLES, quietly
from coldstart_helpers import NETWORKS, saved_weights
from loader_helpers import fresh_imports, load  # noqa: F401

from latencygui.probes.coldstart.spec import REMEDIES
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.loader_remedies import MAKERS, Baseline, NotApplicable
from latencygui.worker.runtimes.torch.loader_script import usual_loader
from latencygui.worker.timing.outputs import first_tensor
from latencygui.worker.timing.subject import Subject

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
ALL = {"meta-mmap", "meta", "mmap", "safetensors"}
# The remedies for reading and building that apply to each kind of file.
KINDS = {
    "state_dict": ALL,
    "fine_tuned_half": ALL,
    "legacy_from_gpus": {"meta", "safetensors"},
    "training_checkpoint": ALL,
    "newer_pickle_protocol": ALL,
    "plain_pickle": {"meta", "safetensors"},
    "lightning_with_average": ALL,
    "safetensors_misnamed": {"meta"},
    "safetensors_shards": {"meta"},
    "timm_folder": {"meta"},
    "transformers_folder": set(),
    "whole_module": {"mmap"},
    "whole_own_module": {"mmap"},
    "torchscript_frozen": set(),
    "exported": set(),
    "own_state_dict": ALL,
    "pickled_from_main": {"mmap"},
}


@pytest.fixture(autouse=True)
def nothing_left_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    allowed = torch.serialization.get_safe_globals()
    yield
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(allowed)


def examine(source, device="cpu", **options):
    model, settings = load(source, **options), Settings()
    caller = Subject(model).prepare(Settings(device))
    conditions = caller.conditions
    steps = model.steps(conditions.workload)
    with torch.no_grad():
        args, kwargs = caller.variants[0]
        output = first_tensor(caller.run(*args, **kwargs))
    return Baseline(usual_loader(steps, conditions, settings), steps, conditions, {}), output


def loaders(baseline, names):
    found = {}
    for name in names:
        try:
            found[name] = MAKERS[name](baseline)
        except NotApplicable as reason:
            assert str(reason).endswith(".")
    return found


def assert_gives(loader, output):
    variables = {}
    with quietly():
        exec(loader.snippet(), variables)
    torch.testing.assert_close(first_tensor(variables["y"]), output)


def timm_builds_on_meta():
    import timm

    with contextlib.suppress(RuntimeError), torch.device("meta"):
        return bool(timm.create_model("test_vit"))
    return False


def open_sample(kind, folder, device="cpu"):
    sample = SAMPLES[kind](folder)
    options = {"trust": True} if sample.error == "needs-trust" else {}
    if sample.error == "needs-architecture":
        options = {"arch": f"{folder}/segmenter.py:Segmenter"}
    return examine(sample.path, device, **options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file_has_working_loaders(kind, device, tmp_path):
    if device == "cuda" and kind == "timm_folder":
        pytest.importorskip("timm")
    baseline, output = open_sample(kind, tmp_path, device)
    offered = loaders(baseline, [*ALL, "direct", "toy-op", "no-init"])
    assert offered.keys() & ALL == KINDS[kind]
    if kind == "timm_folder" and not timm_builds_on_meta():
        del offered["meta"]  # a cold start reports it as failed
    for loader in (baseline.usual, *offered.values()):
        assert_gives(loader, output)
    assert all(loader.phases_after_change(baseline.usual) for loader in offered.values())
    unpickles_freely = (
        "weights_only=False" in baseline.steps.read or "Unpickler(" in baseline.steps.read
    )
    was_trusted = kind == "whole_own_module"
    assert bool(baseline.steps.unrestricted) == (unpickles_freely and not was_trusted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("remedy", ["torchscript", "export"])
def test_an_exported_model_needs_no_model_code(remedy, device, tmp_path):
    baseline, output = examine(saved_weights(tmp_path), device, arch=f"{NETWORKS}:Plain")
    loader = MAKERS[remedy](baseline)
    assert_gives(loader, output)
    assert (tmp_path / loader.conversion.name).exists()
    saved_weights(tmp_path).unlink()
    assert_gives(loader, output)
    assert not any("planted_delays" in code for code in loader.code.values())


@pytest.mark.parametrize(
    "source", ["demo:rollout", "torchvision:squeezenet1_1", f"{NETWORKS}:Plain"]
)
def test_models_without_a_file_are_built_as_in_the_loop(source):
    baseline, output = examine(source)
    assert_gives(baseline.usual, output)
    assert not loaders(baseline, ALL)
    assert "import" not in baseline.usual.code["construct"]


def test_every_remedy_has_a_name():
    assert list(MAKERS) == list(REMEDIES)
