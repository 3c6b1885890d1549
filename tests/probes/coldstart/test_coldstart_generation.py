"""The loaders of a model that generates."""

import generating_models
import pytest
import torch
from loader_helpers import load

from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.loader_remedies import MAKERS, Baseline, NotApplicable
from latencygui.worker.runtimes.torch.loader_script import usual_loader
from latencygui.worker.timing.subject import Subject


def test_each_loader_gives_the_tokens_of_the_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = generating_models.gpt2()
    torch.save(model.state_dict(), "weights.pth")
    subject = Subject(load("weights.pth", arch=f"{generating_models.__file__}:gpt2"))
    settings = Settings(device="cpu", generate=3, prompt_tokens=4)
    caller = subject.prepare(settings)
    steps = subject.model.steps(caller.conditions.workload)
    usual = usual_loader(steps, caller.conditions, settings)
    baseline = Baseline(usual, steps, caller.conditions, {})
    for loader in (usual, MAKERS["safetensors"](baseline), MAKERS["meta-mmap"](baseline)):
        exec(loader.snippet(), variables := {})
        made = variables["y"]
        assert torch.equal(made, model.generate(made[:, :4], min_new_tokens=3, max_new_tokens=3))
    for name in ("torchscript", "export"):
        with pytest.raises(NotApplicable, match="cannot generate"):
            MAKERS[name](baseline)
