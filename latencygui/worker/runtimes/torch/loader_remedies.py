"""Writes loaders that may start faster. Each is one change to the usual loader."""

import importlib.util
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch

from latencygui.records.recording import Conditions
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.loader_script import BENCHMARK_CODE, Conversion, Loader
from latencygui.worker.runtimes.torch.placement import CONVERTERS

_NO_FILE = "No weights file is read outside the model's own code."
_IN_SCRIPT = "The script does its own loading, which cannot be changed from outside."
_ON_CPU = "The model stays on the CPU."
# Older files lack these, which would be left on the meta device.
_COUNTERS_CODE = "weights.update({k: torch.tensor(0) for k in weights if 'batches_tracked' in k})\n"
_TOY_CODE = """\
toy = torch.ones(1, 1, 8, 8, device=device)
torch.nn.functional.conv2d(toy, toy) + toy @ toy
"""


class NotApplicable(Exception):
    """Says, as a sentence, why a remedy does not apply to this model."""


@dataclass(frozen=True)
class Baseline:
    """Holds the usual loader, and all that a remedy must know to change it."""

    usual: Loader
    steps: Steps
    conditions: Conditions
    environment: Mapping[str, str]  # the variables that a loader's process starts with


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotApplicable(otherwise)


def _require_cuda(baseline: Baseline) -> None:
    _require(baseline.conditions.device.kind == "cuda", "It concerns only NVIDIA GPUs.")


def _require_state_dict(baseline: Baseline) -> None:
    _require(baseline.steps.read, _NO_FILE)
    _require(baseline.steps.apply, "Reading this file builds the model too.")
    _require(not baseline.conditions.model.cpu_only, "A quantized model packs its weights.")


def _conversion(baseline: Baseline, suffix: str, code: str) -> Conversion:
    name = re.sub(r"\W+", "_", baseline.conditions.model.name)
    return Conversion(f"{name}-converted.{suffix}", code, "".join(baseline.usual.code.values()))


def _inside(context: str, code: str) -> str:
    return f"with {context}:\n{textwrap.indent(code, '    ')}"


def _meta(baseline: Baseline, loader: Loader | None = None) -> Loader:
    _require_state_dict(baseline)
    _require(not baseline.steps.is_prebuilt, "Importing its file builds the model already.")
    loader, conditions = loader or baseline.usual, baseline.conditions
    apply = loader.apply_weights.removesuffix(")\n") + ", assign=True)\n"
    apply = apply.replace(".state_dict()\nfor ", f".state_dict()\n{_COUNTERS_CODE}for ")
    if conditions.model.stored_dtype != conditions.workload.dtype:  # A copy would convert it.
        apply += f"model.{CONVERTERS[getattr(torch, conditions.workload.dtype)]}()\n"
    construct = _inside("torch.device('meta')", loader.construct)
    return replace(loader, construct=construct, apply_weights=apply)


def _mmap(baseline: Baseline) -> Loader:
    formats, read = baseline.steps.formats, baseline.usual.read_weights
    _require(formats, _NO_FILE)
    _require(formats != {"safetensors"}, "safetensors maps its file already.")
    _require(formats == {"zip"}, "Only torch.save's zip format can be mapped.")
    return replace(baseline.usual, read_weights=_with_load_option(read, "'cpu', mmap=True"))


def _with_load_option(read: str, location: str) -> str:
    pattern = r"map_location='cpu'(, (pickle_module=pickles, )?weights_only=\w+\))$"
    return re.sub(pattern, rf"map_location={location}\1", read, flags=re.MULTILINE)


def _safetensors(baseline: Baseline) -> Loader:
    _require(baseline.steps.formats != {"safetensors"}, "The file is safetensors already.")
    _require_state_dict(baseline)
    _require(importlib.util.find_spec("safetensors"), "It needs pip install safetensors.")
    save = (
        "import safetensors.torch\n"
        "weights = {k: v.contiguous().clone() for k, v in model.state_dict().items()}\n"
        "safetensors.torch.save_file(weights, converted)\n"
    )
    read = "import safetensors.torch\ncheckpoint = safetensors.torch.load_file(converted)"
    apply = (
        "weights = model.state_dict()  # for its layers' version marks\n"
        "weights.update(checkpoint)\n"
        "model.load_state_dict(weights)"
    )
    if baseline.conditions.workload.dtype == "float64":
        apply = f"model.double()\n{apply}"
    conversion = _conversion(baseline, "safetensors", save)
    return replace(baseline.usual, read_weights=read, apply_weights=apply, conversion=conversion)


def _direct(baseline: Baseline) -> Loader:
    _require(baseline.conditions.device.queues_work, _ON_CPU)
    _require(baseline.steps.read, _NO_FILE)
    usual = baseline.usual
    read = _with_load_option(usual.read_weights, "device")
    read = re.sub(r"(\.load_file\(.*)\)$", r"\1, device=str(device))", read, flags=re.MULTILINE)
    if not baseline.steps.construct and "kind.from_pretrained(" in read:
        _require(importlib.util.find_spec("accelerate"), "It needs pip install accelerate.")
        read = read.removesuffix(")\n") + ", device_map=device)"
    _require(read != usual.read_weights, "This file's reader leaves no choice of device.")
    construct = _inside("device", usual.construct) if baseline.steps.apply else usual.construct
    return replace(usual, read_weights=read, construct=construct)


def _program(baseline: Baseline, own_format: str, suffix: str, save: str, load: str) -> Loader:
    """Returns a loader that reads an exported copy, and so needs none of the model's code."""
    usual, workload = baseline.usual, baseline.conditions.workload
    lines = usual.to_device.split("\n")
    input_code = "\n".join(line for line in lines if not re.match(r"(vars\()?model\b", line))
    _require(not baseline.steps.runs_script, _IN_SCRIPT)
    _require(not workload.new_tokens, "An exported copy has one forward pass, and cannot generate.")
    _require(own_format not in baseline.steps.formats, "The file has this format already.")
    _require("torchscript" not in baseline.steps.formats, "The file is a program already.")
    is_module = re.search(r"^model(\.\w+\(\))?\.to\(", usual.to_device, re.MULTILINE)
    _require(is_module, "Only a module can be exported.")
    has_own_inputs = usual.construct.startswith("model, inputs")
    _require(not has_own_inputs, "Its inputs come from the code that would be left out.")
    _require("= example" not in input_code, "Its inputs come from the file.")
    _require(workload.inputs, "It takes no tensor to trace.")
    arguments = f"args, kwargs = (lambda *a, **k: (a, k))({workload.arguments_code})\n"
    return replace(
        usual,
        import_model="",
        read_weights=load,
        construct="",
        apply_weights="",
        to_device=input_code,
        conversion=_conversion(baseline, suffix, arguments + save),
    )


def _torchscript(baseline: Baseline) -> Loader:
    save = (
        "example = {'example_kwarg_inputs': kwargs} if kwargs else {'example_inputs': args}\n"
        "with torch.no_grad():\n"
        "    torch.jit.trace(model, **example, strict=False, check_trace=False).save(converted)\n"
    )
    load = "model = torch.jit.load(converted, map_location=device)"
    return _program(baseline, "torchscript", "pt", save, load)


def _export(baseline: Baseline) -> Loader:
    save = "torch.export.save(torch.export.export(model, args, kwargs), converted)\n"
    load = "model = torch.export.load(converted).module()"
    return _program(baseline, "export", "pt2", save, load)


def _benchmark(baseline: Baseline, is_on: bool) -> Loader:
    _require_cuda(baseline)
    call = baseline.usual.first_call
    _require(call.startswith(BENCHMARK_CODE) != is_on, f"It is {'on' if is_on else 'off'} already.")
    call = BENCHMARK_CODE + call if is_on else call.removeprefix(BENCHMARK_CODE)
    return replace(baseline.usual, first_call=call)


def _module_loading(baseline: Baseline, mode: str) -> Loader:
    _require_cuda(baseline)
    present = baseline.environment.get("CUDA_MODULE_LOADING", "LAZY")
    _require(present != mode, f"It is {mode.lower()} already.")
    setting = f"import os\nos.environ['CUDA_MODULE_LOADING'] = {mode!r}\n"
    return replace(baseline.usual, import_torch=setting + baseline.usual.import_torch)


def _no_init(baseline: Baseline) -> Loader:
    _require_cuda(baseline)
    _require(not baseline.steps.runs_script, _IN_SCRIPT)
    lines = baseline.usual.device_init.splitlines()
    return replace(baseline.usual, device_init="".join(x for x in lines if "set_device" in x))


def _toy_operation(baseline: Baseline) -> Loader:
    _require(baseline.conditions.device.queues_work, _ON_CPU)
    _require(not baseline.steps.runs_script, _IN_SCRIPT)
    *start, wait = baseline.usual.device_init.splitlines(keepends=True)
    return replace(baseline.usual, device_init="".join([*start, _TOY_CODE, wait]))


# Each returns its loader, or raises NotApplicable. The keys are the IDs that users see.
MAKERS: dict[str, Callable[[Baseline], Loader]] = {
    "meta-mmap": lambda baseline: _meta(baseline, _mmap(baseline)),
    "meta": _meta,
    "mmap": _mmap,
    "safetensors": _safetensors,
    "direct": _direct,
    "torchscript": _torchscript,
    "export": _export,
    "benchmark-off": lambda baseline: _benchmark(baseline, is_on=False),
    "benchmark-on": lambda baseline: _benchmark(baseline, is_on=True),
    "lazy-modules": lambda baseline: _module_loading(baseline, "LAZY"),
    "eager-modules": lambda baseline: _module_loading(baseline, "EAGER"),
    "no-init": _no_init,
    "toy-op": _toy_operation,
}
