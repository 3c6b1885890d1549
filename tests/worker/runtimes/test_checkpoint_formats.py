import json
import os
import shutil
import zipfile
from unittest import mock

import pytest
import torch
from checkpoint_samples import SAMPLES, digits, quietly, saved, under, vision, written
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401
from torch import nn

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes import torch as models
from latencygui.worker.runtimes.torch.formats.readers import read_shards


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_kind_of_file_gives_its_outcome(kind, tmp_path):
    sample = SAMPLES[kind](tmp_path)
    options = {}
    if sample.error:
        failure = failure_of(load, sample.path)
        assert (failure.id, sample.cause in failure.text) == (sample.error, True), failure.text
        json.dumps(failure.to_plain())
        if sample.error == "unreadable":
            return
        is_trust = sample.error == "needs-trust"
        options = {"trust": True} if is_trust else {"arch": f"{tmp_path}/segmenter.py:Segmenter"}

    loaded = load(sample.path, **options)
    prepared = prepare(loaded)
    assert loaded.info.parameters == sum(p.numel() for p in sample.model.parameters())
    assert not loaded.info.random_weights
    assert sample.shape in (None, prepared.workload.inputs[0].shape)
    torch.testing.assert_close(call(prepared), call(prepared, sample.model))
    with quietly():
        assert_code_rebuilds(prepared)


@pytest.mark.parametrize(
    "kind", ["state_dict", "safetensors_misnamed", "transformers_folder", "torchscript_frozen"]
)
def test_overwriting_an_open_checkpoint_changes_nothing(kind, tmp_path):
    sample = SAMPLES[kind](tmp_path)
    loaded = load(sample.path, trust=True)
    for path in tmp_path.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    prepared = prepare(loaded)
    torch.testing.assert_close(call(prepared), call(prepared, sample.model))


def test_a_file_that_changes_during_the_load_is_refused(tmp_path):
    path = SAMPLES["state_dict"](tmp_path).path
    read = torch.load

    def read_while_saving(*arguments, **options):
        with path.open("ab") as file:
            file.write(b"more")
        return read(*arguments, **options)

    with mock.patch("torch.load", read_while_saving):
        assert "changed while" in failure_of(load, path).text


def test_the_file_s_tensors_become_the_weights_without_a_copy(tmp_path):
    path = SAMPLES["state_dict"](tmp_path).path
    state = torch.load(path)
    with mock.patch("torch.load", return_value=state):
        model = prepare(load(path)).call
    assert model.features[0].weight.data_ptr() == state["features.0.weight"].data_ptr()


def test_a_channels_last_checkpoint_runs_in_the_model_s_own_layout(tmp_path):
    path = saved(tmp_path, vision().to(memory_format=torch.channels_last).state_dict())
    assert all(weight.is_contiguous() for weight in prepare(load(path)).call.parameters())


def test_loading_reports_its_stages(tmp_path):
    stages = []
    models.load(ModelRequest(str(SAMPLES["state_dict"](tmp_path).path)), stages.append)
    assert stages == ["Reading the file", "Recognising the architecture", "Building squeezenet1_1"]


@pytest.mark.parametrize("kind", ["training_checkpoint", "lightning_with_average"])
def test_the_averaged_weights_can_be_chosen(kind, tmp_path):
    sample = SAMPLES[kind](tmp_path)
    info = load(sample.path).info
    assert "ema" not in info.weights
    averaged = next(label for label in info.weights_choices if "ema" in label)
    prepared = prepare(load(sample.path, weights=averaged))
    assert not torch.equal(call(prepared), call(prepared, sample.model))
    assert_code_rebuilds(prepared)
    assert averaged in failure_of(load, sample.path, weights="best").text


def test_a_transformers_folder_opens_by_any_of_its_files(tmp_path):
    SAMPLES["transformers_folder"](tmp_path)
    written(tmp_path, b"# A model", "README.md")
    saved(tmp_path, {}, "training_args.bin")
    for path in (tmp_path, *tmp_path.iterdir()):
        assert load(path).info.name == "GPT2LMHeadModel"
    assert load(saved(tmp_path, vision().state_dict(), "other.pth")).info.name == "squeezenet1_1"


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, **changes}))


def test_weights_that_transformers_would_make_up_are_reported(tmp_path):
    SAMPLES["transformers_folder"](tmp_path)
    edit_config(tmp_path, architectures=["GPT2ForSequenceClassification"])
    info = load(tmp_path).info
    assert info.random_weights
    assert "score.weight" in " ".join(info.notes)
    edit_config(tmp_path, n_embd=32)
    assert failure_of(load, tmp_path).facts["mismatched"]


def test_a_repository_s_own_code_is_never_run(tmp_path):
    SAMPLES["transformers_folder"](tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    edit_config(tmp_path, architectures=["Custom"], auto_map={"AutoModel": "custom.Custom"})
    assert "trust_remote_code" in failure_of(load, tmp_path, trust=True).text
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("package", ["timm", "transformers"])
def test_a_missing_extra_says_what_to_install(package, tmp_path):
    path = SAMPLES[f"{package}_folder"](tmp_path).path
    with mock.patch.dict("sys.modules", {package: None}):
        assert f"pip install {package}" in failure_of(load, path).text


@pytest.mark.parametrize(
    ("names", "index"),
    [
        (["model.safetensors"], None),
        (["model.fp16.safetensors"], None),
        (["pytorch_model.fp16.bin"], None),
        (["model-00001-of-000002.safetensors", "model-00002-of-000002.safetensors"], None),
        (["layers-0.safetensors", "outside.safetensors"], "model.safetensors.index.json"),
        (["a.fp16.safetensors", "b.fp16.safetensors"], "model.safetensors.index.fp16.json"),
    ],
)
def test_a_hub_name_fetches_one_set_of_weights_and_opens_it(names, index, tmp_path):
    from huggingface_hub.utils import filter_repo_objects
    from safetensors.torch import save_file

    remote, cache = tmp_path / "remote", tmp_path / "cache"
    cache.mkdir()
    state = SAMPLES["transformers_folder"](remote).model.state_dict()
    for path in remote.glob("model*"):
        path.unlink()
    places = {key: names[number % len(names)] for number, key in enumerate(state)}
    for name in names:
        part = {key: state[key].clone() for key in state if places[key] == name}
        (torch.save if name.endswith(".bin") else save_file)(part, remote / name)
    if index:
        written(remote, json.dumps({"weight_map": places}).encode(), index)
    written(remote, b"unwanted", "model.bf16.safetensors")

    def snapshot_download(repo, **patterns):
        found = list(filter_repo_objects(listed, **patterns))
        assert found, "a request for nothing"
        for name in found:
            shutil.copy(remote / name, cache)
        return str(cache)

    listed = [path.name for path in remote.iterdir()]
    hub = {"snapshot_download": snapshot_download, "list_repo_files": lambda repo: listed}
    with mock.patch.multiple("huggingface_hub", **hub):
        assert not load("hf:someone/tiny").info.random_weights
    wanted = {"config.json", "generation_config.json", *names, index} - {None}
    assert {path.name for path in cache.iterdir()} == wanted
    assert load(cache / names[-1]).info.name == "GPT2LMHeadModel"


def test_a_hub_that_cannot_be_reached_is_named():
    offline = mock.Mock(side_effect=OSError("offline"))
    with mock.patch.multiple("huggingface_hub", snapshot_download=offline, list_repo_files=offline):
        assert "Cannot fetch someone/tiny" in failure_of(load, "hf:someone/tiny").text


@pytest.mark.parametrize("scripted", [False, True])
def test_a_quantized_model_runs_on_the_cpu_only(scripted, tmp_path):
    with quietly():
        model = vision("quantized_shufflenet_v2_x0_5", quantize=True)
        path = saved(tmp_path, model.state_dict())
        if scripted:
            torch.jit.trace(model, torch.ones(1, 3, 64, 64)).save(str(path))
        loaded = load(path, trust=scripted)
        prepared = prepare(loaded)
        assert torch.equal(call(prepared), call(prepared, model))
        assert_code_rebuilds(prepared)
    assert loaded.info.cpu_only
    assert loaded.info.parameters == pytest.approx(1_366_792, rel=0.01)
    assert "CPU only" in failure_of(prepare, loaded, device=torch.device("cuda")).text
    assert failure_of(prepare, loaded, dtype="float16").id == "usage"


def test_a_program_exported_in_training_mode_says_so(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    torch.export.save(torch.export.export(model, (torch.ones(1, 2),)), tmp_path / "m.pt2")
    assert "training mode" in " ".join(load(tmp_path / "m.pt2", trust=True).info.notes)


def test_paths_that_cannot_be_read_name_the_cause(tmp_path):
    assert "does not exist" in failure_of(load, tmp_path / "absent.pt").text
    assert "no weights file" in failure_of(load, tmp_path).text
    path = saved(tmp_path, digits().state_dict())
    with mock.patch("pathlib.Path.open", side_effect=PermissionError):  # root may read anything
        assert "permission denied" in failure_of(load, path).text
    saved(tmp_path, {}, "second.pt")
    assert "several checkpoints" in failure_of(load, tmp_path).text
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        assert "not a regular file" in failure_of(load, tmp_path / "pipe").text


def test_nesting_has_a_limit_and_cycles_end(tmp_path):
    content = under("", vision())
    for _ in range(20):
        content = {"inner": content}
    content["itself"] = content
    assert load(saved(tmp_path, content)).info.name == "squeezenet1_1"
    for _ in range(60):
        content = [content]
    assert "levels deep" in failure_of(load, saved(tmp_path, content)).text


def test_an_archive_that_inflates_is_refused_before_unpacking(tmp_path):
    path = saved(tmp_path, digits().state_dict())
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("model/data/9", "w") as part,
    ):
        for _ in range(300):
            part.write(bytes(2**20))
    with mock.patch("torch.load", side_effect=AssertionError):
        assert "would unpack" in failure_of(load, path).text


def test_tensors_larger_than_memory_are_refused_before_building(tmp_path):
    state = vision().state_dict()
    state["classifier.1.weight"] = torch.zeros(1).expand(2**36, 512, 1, 1)
    assert "of memory" in failure_of(load, saved(tmp_path, state)).text


def test_a_checkpoint_without_values_is_refused(tmp_path):
    assert "no values" in failure_of(load, saved(tmp_path, vision().to("meta").state_dict())).text


@pytest.mark.filterwarnings("ignore")  # torch's notices that TorchScript is to go
def test_a_frozen_program_s_constants_are_its_parameters(tmp_path):
    frozen = torch.jit.freeze(torch.jit.trace(torch.nn.Linear(5, 3).eval(), torch.ones(1, 5)))
    frozen.save(str(tmp_path / "frozen.pt"))
    assert load(tmp_path / "frozen.pt", trust=True).info.parameters == 18
    assert models.adopt(frozen, None).info.parameters == 18


@pytest.mark.parametrize(
    "dtype", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"]
)
def test_every_safetensors_dtype_is_read_or_named(dtype, tmp_path, monkeypatch):
    from safetensors.torch import save_file

    if not hasattr(torch, dtype):
        pytest.skip("this torch lacks it")
    values, path = torch.arange(6, dtype=torch.uint8).view(2, 3), tmp_path / "w.safetensors"
    save_file({"w": values.view(getattr(torch, dtype))}, path)
    read = read_shards([path], ModelRequest(str(path))).value["w"]
    assert read.dtype == getattr(torch, dtype)
    assert torch.equal(read.view(torch.uint8), values)
    monkeypatch.delattr(torch, dtype)
    assert "does not have" in failure_of(load, path).text
