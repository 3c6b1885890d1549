"""Small checkpoints of every kind, for the loader's, the window's and the GPU's tests.

`SAMPLES[name](folder)` writes one and returns what the user would pick and what should happen.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import copy
import io
import json
import pathlib
import pickle
import sys
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import nn

OWN_SOURCE = """\
from torch import nn

class Segmenter(nn.Module):
    def __init__(self, classes=2, stride=1):
        super().__init__()
        self.encode = nn.Conv2d(3, 4, 3, stride, 1)
        self.decode = nn.Conv2d(4, classes, 1)

    def forward(self, image):
        return self.decode(self.encode(image).relu())
"""


@dataclass
class Sample:
    path: Path
    error: str | None = None  # the Failure's id when opened with no option
    model: nn.Module | None = None  # in float32; it gives the outputs to expect
    shape: tuple[int, ...] | None = None  # of the first input, where the file settles it
    cause: str = ""  # words that the message must contain


SAMPLES = {}


def sample(write):
    SAMPLES[write.__name__] = write
    return write


def vision(name="squeezenet1_1", **options):
    import torchvision

    return torchvision.models.get_model(name, **options).eval()


def digits():
    """Takes 1x20x20 images only."""
    return nn.Sequential(nn.Conv2d(1, 2, 5), nn.Tanh(), nn.Flatten(), nn.Linear(512, 3)).eval()


def saved(folder, content, name="model.pt", **options):
    torch.save(content, folder / name, **options)
    return folder / name


def written(folder, data, name="model.pt"):
    (folder / name).write_bytes(data)
    return folder / name


def under(prefix, model):
    return {prefix + key: value for key, value in model.state_dict().items()}


def optimizer_state(model):
    moments = {"exp_avg": torch.zeros(2000, 500), "step": torch.tensor(1.0)}
    return {**torch.optim.AdamW(model.parameters()).state_dict(), "state": {0: moments}}


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def own_network(folder, module_name="segmenter", name="model.pt", whole=True, **options):
    """Writes segmenter.py, and a checkpoint as a program would where it was `module_name`."""
    (folder / "segmenter.py").write_text(OWN_SOURCE)
    namespace = type(sys)(module_name)
    exec(OWN_SOURCE, vars(namespace))
    model = namespace.Segmenter(**options).eval()
    with mock.patch.dict(sys.modules, {module_name: namespace}):
        return saved(folder, model if whole else model.state_dict(), name), model


class MakesMarker:
    """Harmless: unpickling it creates one empty folder."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        import os

        return os.mkdir, (str(self.marker),)


def replace_member(path, ending, data):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(name.endswith(ending) for name in members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, old in members.items():
            archive.writestr(name, data if name.endswith(ending) else old)


def as_bytes(content):
    torch.save(content, buffer := io.BytesIO())
    return buffer.getvalue()


@sample
def state_dict(folder):
    model = vision()
    return Sample(saved(folder, model.state_dict()), model=model, shape=(1, 3, 224, 224))


@sample
def fine_tuned_half(folder):
    model = vision(num_classes=7)
    model.features[0] = nn.Conv2d(2, 64, 3, 2)
    path = saved(folder, model.half().state_dict())
    return Sample(path, model=model.float(), shape=(1, 2, 224, 224))


@sample
def legacy_from_gpus(folder):
    model = vision("mnasnet0_5", num_classes=2)
    state = {k: v for k, v in under("module._orig_mod.", model).items() if "tracked" not in k}
    with mock.patch("torch.serialization.location_tag", lambda storage: "cuda:1"):
        return Sample(saved(folder, state, _use_new_zipfile_serialization=False), model=model)


def _training_state(model):
    return {
        "opt": optimizer_state(model),
        "run": {"model_ema": vision().state_dict(), "net": model.state_dict()},
        "options": argparse.Namespace(out=Path("runs"), data=pathlib.PureWindowsPath("C:/data")),
        "history": collections.defaultdict(list, loss=[np.float32(2), np.arange(3.0)]),
        "recent": collections.deque([0.5]),
        "tags": {"baseline", "v2"},
        "losses": torch.ones(9),
        "version": torch.__version__,
    }


@sample
def training_checkpoint(folder):
    model = vision()
    return Sample(saved(folder, _training_state(model)), model=model)


@sample
def newer_pickle_protocol(folder):
    model = vision()
    return Sample(saved(folder, _training_state(model), pickle_protocol=5), model=model)


@sample
def plain_pickle(folder):
    model = vision()
    return Sample(written(folder, pickle.dumps(model.state_dict())), model=model)


@sample
def lightning_with_average(folder):
    model = vision()
    state = {**under("ema.module.", vision()), **under("net.", model)}
    state["criterion.weight"] = torch.ones(1000)
    return Sample(saved(folder, {"epoch": 1, "state_dict": state}, "last.ckpt"), model=model)


@sample
def safetensors_misnamed(folder):
    from safetensors.torch import save_file

    model = vision()
    save_file(model.state_dict(), folder / "weights.pth")
    return Sample(folder / "weights.pth", model=model)


@sample
def safetensors_shards(folder):
    from safetensors.torch import save_file

    model = vision()
    items = list(model.state_dict().items())
    for number in (1, 2, 3):
        save_file(dict(items[number - 1 :: 3]), folder / f"w-0000{number}-of-00003.safetensors")
    return Sample(folder / "w-00002-of-00003.safetensors", model=model)


@sample
def timm_state_dict(folder):
    import timm

    model = timm.create_model("levit_128s", num_classes=4, in_chans=1).eval()
    return Sample(saved(folder, model.state_dict()), model=model, shape=(1, 1, 224, 224))


@sample
def timm_folder(folder):
    import timm
    from safetensors.torch import save_file

    model = timm.create_model("test_vit", num_classes=6, img_size=96).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    preset = {"input_size": [3, 96, 96], "fixed_input_size": True}
    config = {"architecture": "test_vit", "num_classes": 6, "pretrained_cfg": preset}
    path = written(folder, json.dumps(config).encode(), "config.json")
    return Sample(path, model=model, shape=(1, 3, 96, 96))


@sample
def transformers_folder(folder):
    import transformers

    config = transformers.GPT2Config(vocab_size=90, n_positions=24, n_embd=16, n_layer=1, n_head=2)
    config.bos_token_id = config.eos_token_id = 0
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(folder, max_shard_size="10KB")
    return Sample(max(folder.glob("*.safetensors")), model=model, shape=(1, 24))


@sample
def whole_module(folder):
    model = digits()
    model[3].in_features = np.prod([2, 16, 16])
    return Sample(
        saved(folder, nn.DataParallel(model).train()), model=model.cpu(), shape=(1, 1, 20, 20)
    )


@sample
def whole_own_module(folder):
    path, model = own_network(folder)
    return Sample(path, "needs-trust", model, cause="segmenter.Segmenter")


@sample
def torchscript_traced(folder):
    model = digits()
    with quietly():
        torch.jit.trace(model, torch.ones(3, 1, 20, 20)).save(str(folder / "model.pt"))
    return Sample(folder / "model.pt", "needs-trust", model, (3, 1, 20, 20), "TorchScript")


@sample
def torchscript_scripted(folder):
    model = nn.Sequential(*digits(), nn.Dropout())
    with quietly():
        torch.jit.script(model.train()).save(str(folder / "model.pt"))
    return Sample(folder / "model.pt", "needs-trust", model.eval(), (1, 1, 20, 20), "TorchScript")


@sample
def torchscript_frozen(folder):
    model = digits()
    with quietly():
        traced = torch.jit.trace(model, torch.ones(1, 1, 20, 20))
        torch.jit.freeze(traced).save(str(folder / "model.pt"))
    return Sample(folder / "model.pt", "needs-trust", model, cause="TorchScript")


@sample
def exported(folder):
    model = digits()
    program = torch.export.export(copy.deepcopy(model), (torch.rand(4, 1, 20, 20),))
    torch.export.save(program, folder / "model.pt2")
    return Sample(folder / "model.pt2", "needs-trust", model, (4, 1, 20, 20), "torch.export")


@sample
def own_state_dict(folder):
    path, model = own_network(folder, whole=False)
    return Sample(path, "needs-architecture", model, cause="--arch")


@sample
def pickled_from_main(folder):
    path, model = own_network(folder, "__main__", stride=2)
    return Sample(path, "needs-architecture", model, cause="__main__.Segmenter")


@sample
def optimizer_only(folder):
    return Sample(saved(folder, optimizer_state(digits())), "unreadable", cause="optimizer")


@sample
def missing_shard(folder):
    path = safetensors_shards(folder).path
    (folder / "w-00003-of-00003.safetensors").unlink()
    return Sample(path, "unreadable", cause="missing shard: w-00003")


@sample
def flipped_byte(folder):
    data = bytearray(as_bytes({"fc.weight": torch.ones(100, 100)}))
    data[len(data) // 2] ^= 1
    return Sample(written(folder, data), "unreadable", cause="checksum")


def _cut(write):
    def cut(folder):
        path = write(folder).path
        path.write_bytes(path.read_bytes()[:100_000])
        return Sample(path, "unreadable", cause="truncated")

    return cut


def _refused(data, cause):
    return lambda folder: Sample(written(folder, data), "unreadable", cause=cause)


SAMPLES.update(
    truncated_zip=_cut(state_dict),
    truncated_legacy=_cut(legacy_from_gpus),
    truncated_safetensors=_cut(safetensors_misnamed),
    empty=_refused(b"", "empty"),
    lfs_pointer=_refused(b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
    web_page=_refused(b"\n<html lang='en'><body>Sign in</body></html>", "web page"),
    onnx=_refused(b"\x08\x07\x12\x07tf2onnx\x1a\x041.16", "ONNX"),
    text=_refused(b"epoch,loss\n1,0.3\n", "not a PyTorch checkpoint"),
)
