"""Files of other libraries. Small packages here imitate the calls that are made to each."""

import importlib
import json
import sys

import generating_models
import pytest
import torch
from checkpoint_samples import MakesMarker, saved
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401
from safetensors.torch import save_file

PACKAGES = {
    "ultralytics": """
class Detector(nn.Sequential):
    def fuse(self, verbose):
        return Detector(nn.utils.fuse_conv_bn_eval(*self))
""",
    "segmentation_models_pytorch": """
class Unet(nn.Conv2d):
    def __init__(self, encoder_name, encoder_weights, classes):
        assert encoder_weights is None
        super().__init__(3, classes, 1)
""",
    "diffusers": """
class ModelMixin(nn.Conv2d):
    def __init_subclass__(cls):
        cls.__module__ = "diffusers.models"
    @classmethod
    def from_pretrained(cls, folder, variant, use_safetensors, output_loading_info):
        model = cls(4, 4, 1)
        model.config = json.loads(Path(folder, "config.json").read_text())
        model.load_state_dict(load_file(f"{folder}/diffusion_pytorch_model.{variant}.safetensors"))
        return model, {"missing_keys": []}
class UNet2DConditionModel(ModelMixin):
    def forward(self, sample, timestep, encoder_hidden_states):
        return super().forward(sample)
class AutoencoderKL(ModelMixin):
    def forward(self, sample):
        return super().forward(sample)
""",
    "peft": """
class PeftConfig:
    from_pretrained = str
class get_peft_model:
    def __init__(self, model, config):
        self.model, model.lora = model, nn.Linear(4, 4, bias=False)
    def get_base_model(self):
        return self.model
def set_peft_model_state_dict(wrapper, state):
    state = {key.removeprefix("base_model.model."): value for key, value in state.items()}
    return wrapper.model.load_state_dict(state, strict=False)
""",
    "sentence_transformers": """
class SentenceTransformer(nn.Sequential):
    def __init__(self, folder, device, local_files_only):
        import transformers
        super().__init__(nn.Module(), nn.Linear(32, 5))
        self[0].auto_model = transformers.AutoModel.from_pretrained(folder)
        self[0].max_seq_length = 16
        self[1].load_state_dict(load_file(f"{folder}/1_Dense/model.safetensors"))
    def forward(self, features):
        pooled = self[0].auto_model(**features).last_hidden_state.mean(1)
        features["sentence_embedding"] = self[1](pooled)
        return features
""",
}
IMPORTS = "import json\nfrom pathlib import Path\nfrom safetensors.torch import load_file\n"


@pytest.fixture
def install(tmp_path):
    def install_(name):
        (tmp_path / f"{name}.py").write_text(f"{IMPORTS}from torch import nn\n{PACKAGES[name]}")
        sys.path.insert(0, str(tmp_path))
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return install_


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".json"):
            path.write_text(json.dumps(content))
        else:
            (torch.save if name.endswith(".bin") else save_file)(content, path)
    return folder


def test_an_ultralytics_model_is_fused_and_takes_its_training_size(install, tmp_path, monkeypatch):
    library = install("ultralytics")
    library.Detector.__module__ = "ultralytics.tasks"
    monkeypatch.setitem(sys.modules, "ultralytics.tasks", library)
    model = library.Detector(torch.nn.Conv2d(3, 4, 1, bias=False), torch.nn.BatchNorm2d(4)).half()
    loaded = load(saved(tmp_path, {"model": model, "train_args": {"imgsz": 40}}), trust=True)
    prepared = prepare(loaded)
    assert (loaded.info.parameters, loaded.info.stored_dtype) == (16, "float32")
    assert prepared.workload.input_specs == ("1x3x40x40",)
    assert_code_rebuilds(prepared)


def test_a_segmentation_folder_is_built_from_its_config(install, tmp_path):
    model = torch.nn.Conv2d(3, 2, 1)
    config = {"_model_class": "Unet", "encoder_name": "a", "encoder_weights": "b", "classes": 2}
    files = {"config.json": config, "model.safetensors": model.state_dict()}
    folder = write(tmp_path / "unet", files)
    install("segmentation_models_pytorch")
    prepared = prepare(load(folder), "1x3x8x8")
    assert call(prepared).equal(call(prepared, model))
    assert_code_rebuilds(prepared)
    write(folder, {"config.json": config | {"encoder_name": "tu-hf-hub:some/one"}})
    assert "not all about the architecture" in failure_of(load, folder).text


def test_a_pipeline_offers_its_parts_and_a_pickle_in_one_needs_trust(install, tmp_path):
    install("diffusers")
    files = {"model_index.json": {"vae": [], "scheduler": [], "unet": []}}
    sizes = {"_diffusers_version": "1", "in_channels": 4, "sample_size": 8}
    for part, name in (("unet", "UNet2DConditionModel"), ("vae", "AutoencoderKL")):
        files[f"{part}/config.json"] = {"_class_name": name, "cross_attention_dim": 6, **sizes}
        weights = torch.nn.Conv2d(4, 4, 1).state_dict()
        files[f"{part}/diffusion_pytorch_model.fp16.safetensors"] = weights
    folder = write(tmp_path / "pipeline", files)
    loaded = load(folder)
    assert loaded.info.weights_choices == ("unet", "vae") and "one call" in loaded.info.notes[0]
    assert prepare(loaded).workload.input_specs[-1] == "encoder_hidden_states=1x77x6"
    assert_code_rebuilds(prepare(loaded))
    assert load(folder, weights="vae").info.name == load(folder / "vae").info.name == name
    write(folder, {"vae/diffusion_pytorch_model.bin": MakesMarker(tmp_path / "ran")})
    assert failure_of(load, folder / "vae").id == "needs-trust" and not (tmp_path / "ran").exists()


def test_an_adapter_is_put_on_its_base_or_the_base_is_asked_for(install, tmp_path):
    base = generating_models.gpt2()
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": "some/base"}
    weights = {"base_model.model.lora.weight": torch.eye(4)}
    files = {"adapter_config.json": config, "adapter_model.safetensors": weights}
    adapter = write(tmp_path / "adapter", files)
    assert "open hf:some/base once" in failure_of(load, adapter).text
    base.save_pretrained(tmp_path / "some/base")
    beside = write(tmp_path / "some/base", files)
    install("peft")
    for source in (adapter, beside, beside / "model.safetensors"):
        loaded = load(source)
        assert loaded.info.parameters == base.num_parameters() + 16 and loaded.info.can_generate
        assert prepare(loaded).call.lora.weight.equal(torch.eye(4))
    assert_code_rebuilds(prepare(loaded))
    assert load(beside, weights="base").info.parameters == base.num_parameters()
    write(adapter, {"adapter_model.safetensors": {"other.weight": torch.eye(4)}})
    assert "no place for: other.weight" in failure_of(load, adapter).text


def test_a_sentence_model_runs_all_its_stages_and_no_code_of_its_folder(install, tmp_path):
    base, folder = generating_models.gpt2(), tmp_path / "sentences"
    generating_models.save(base, folder)
    stages = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    stages.append({"path": "1_Dense", "type": "sentence_transformers.models.Dense"})
    dense = torch.nn.Linear(32, 5).state_dict()
    write(folder, {"modules.json": stages, "1_Dense/model.safetensors": dense})
    install("sentence_transformers")
    loaded = load(folder)
    assert loaded.info.parameters == base.num_parameters() + 165
    assert call(prepare(loaded)).shape == call(prepare(loaded, "1x7")).shape == (1, 5)
    assert_code_rebuilds(prepare(loaded))
    (text := tmp_path / "long.txt").write_text("the gpu " * 200)
    prepared = prepare(loaded, str(text))  # The library cuts a text at its max_seq_length.
    assert prepared.workload.inputs[0].shape == (1, 16)
    assert_code_rebuilds(prepared)
    assert "transformer alone" in load(folder, weights="transformer").info.notes[-1]
    write(folder, {"1_Dense/config.json": {"activation_function": "own.Class"}})
    assert "sets activation_function" in failure_of(load, folder).text
    write(folder, {"modules.json": [stages[0], {"type": "own.Class"}]})
    assert "needs own.Class" in failure_of(load, folder).text
