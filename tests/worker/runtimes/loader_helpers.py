"""Short ways to load a model, call it, and run the code that it claims to equal."""

import sys

import pytest
import torch

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes import torch as models

CPU = torch.device("cpu")


def load(source, **options):
    return models.load(ModelRequest(str(source), **options), lambda stage: None)


def prepare(loaded, *specs, dtype=None, vary=0, device=CPU):
    return loaded.prepare(device, dtype, specs, vary)


def failure_of(action, *arguments, **options):
    with pytest.raises(Failure) as caught:
        action(*arguments, **options)
    return caught.value


def call(prepared, model=None, variant=0):
    args, kwargs = prepared.variants[variant]
    with torch.no_grad():
        output = (prepared.call if model is None else model)(*args, **kwargs)
    return getattr(output, "logits", output)


def assert_code_rebuilds(prepared, device=CPU, **variables):
    workload = prepared.workload
    assert "latencygui" not in workload.setup_code.replace("latencygui-", "")
    variables.update(torch=torch, device=device)
    exec(workload.setup_code, variables)
    for variables["i"] in range(len(prepared.variants)):
        exec(workload.next_input_code, variables)
        with torch.no_grad():
            output = eval(f"model({workload.arguments_code})", variables)
        expected = call(prepared, variant=variables["i"])
        torch.testing.assert_close(getattr(output, "logits", output), expected, rtol=0, atol=0)


@pytest.fixture(autouse=True)
def fresh_imports(tmp_path, monkeypatch):
    """Each real load has a process of its own; here the user's modules must be forgotten."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        attributes = vars(sys.modules[name])
        if str(tmp_path) in f"{attributes.get('__file__')}{attributes.get('__spec__')}":
            del sys.modules[name]
