"""The remedies. Each is one change to the usual loader, or the reason why it does not apply."""

import dataclasses
import importlib.util
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from latencygui.probes.coldstart.worker.loader import BENCHMARK_CODE, Conversion, Loader
from latencygui.records.recording import Conditions
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import CONVERTERS

_NO_FILE = "No weights file is read outside the model's own code."
_NOT_CUDA = "It concerns only NVIDIA GPUs."
_ON_CPU = "The model stays on the CPU."
# Older files lack these, which would be left on the meta device.
_COUNTERS_CODE = "weights.update({k: torch.tensor(0) for k in weights if 'batches_tracked' in k})\n"
_TOY_CODE = """\
toy = torch.ones(1, 1, 8, 8, device=device)
torch.nn.functional.conv2d(toy, toy) + toy @ toy
"""


class NotApplicable(Exception):
    """Its text says why, as a sentence."""


@dataclass(frozen=True)
class Subject:
    usual: Loader
    steps: Steps
    conditions: Conditions
    environment: Mapping[str, str]  # that the trials start with

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise NotApplicable(otherwise)

    def require_cuda(self) -> None:
        self.require(self.conditions.device.kind == "cuda", _NOT_CUDA)

    def require_state_dict(self) -> None:
        self.require(self.steps.read, _NO_FILE)
        self.require(self.steps.apply, "Reading this file builds the model too.")
        self.require(not self.conditions.model.cpu_only, "A quantized model packs its weights.")

    def conversion(self, suffix: str, code: str) -> Conversion:
        name = re.sub(r"\W+", "_", self.conditions.model.name)
        return Conversion(f"{name}-converted.{suffix}", code, "".join(self.usual.code.values()))

    @property
    def input_code(self) -> str:
        """`to-device` without the lines that move the model."""
        lines = self.usual.code["to-device"].split("\n")
        return "\n".join(line for line in lines if not re.match(r"(vars\()?model\b", line))


def _inside(context: str, code: str) -> str:
    return f"with {context}:\n{textwrap.indent(code, '    ')}"


def _meta(subject: Subject, loader: Loader | None = None) -> Loader:
    subject.require_state_dict()
    subject.require(not subject.steps.is_prebuilt, "Importing its file builds the model already.")
    loader, conditions = loader or subject.usual, subject.conditions
    apply = loader.code["apply-weights"].removesuffix(")\n") + ", assign=True)\n"
    apply = apply.replace(".state_dict()\nfor ", f".state_dict()\n{_COUNTERS_CODE}for ")
    if conditions.model.stored_dtype != conditions.workload.dtype:  # copying would convert
        apply += f"model.{CONVERTERS[getattr(torch, conditions.workload.dtype)]}()\n"
    construct = _inside("torch.device('meta')", loader.code["construct"])
    return loader.having(construct=construct, apply_weights=apply)


def _mmap(subject: Subject) -> Loader:
    formats, read = subject.steps.formats, subject.usual.code["read-weights"]
    subject.require(formats, _NO_FILE)
    subject.require(formats != {"safetensors"}, "safetensors maps its file already.")
    subject.require(formats == {"zip"}, "Only torch.save's zip format can be mapped.")
    return subject.usual.having(read_weights=_with_load_option(read, "'cpu', mmap=True"))


def _with_load_option(read: str, location: str) -> str:
    pattern = r"map_location='cpu'(, (pickle_module=pickles, )?weights_only=\w+\))$"
    return re.sub(pattern, rf"map_location={location}\1", read, flags=re.MULTILINE)


def _meta_and_mmap(subject: Subject) -> Loader:
    return _meta(subject, _mmap(subject))


def _safetensors(subject: Subject) -> Loader:
    subject.require(subject.steps.formats != {"safetensors"}, "The file is safetensors already.")
    subject.require_state_dict()
    subject.require(importlib.util.find_spec("safetensors"), "It needs pip install safetensors.")
    save = (
        "import safetensors.torch\n"
        "weights = {k: v.contiguous().clone() for k, v in model.state_dict().items()}\n"
        "safetensors.torch.save_file(weights, converted)\n"
    )
    loader = subject.usual.having(
        read_weights="import safetensors.torch\n"
        "checkpoint = safetensors.torch.load_file(converted)",
        apply_weights="model.double()\n"
        * (subject.conditions.workload.dtype == "float64")
        + "weights = model.state_dict()  # for its layers' version marks\n"
        "weights.update(checkpoint)\n"
        "model.load_state_dict(weights)",
    )
    return dataclasses.replace(loader, conversion=subject.conversion("safetensors", save))


def _direct(subject: Subject) -> Loader:
    subject.require(subject.conditions.device.queues_work, _ON_CPU)
    subject.require(subject.steps.read, _NO_FILE)
    code = subject.usual.code
    read = _with_load_option(code["read-weights"], "device")
    read = re.sub(r"(\.load_file\(.*)\)$", r"\1, device=str(device))", read, flags=re.MULTILINE)
    if not subject.steps.construct and "kind.from_pretrained(" in read:
        subject.require(importlib.util.find_spec("accelerate"), "It needs pip install accelerate.")
        read = read.removesuffix(")\n") + ", device_map=device)"
    subject.require(read != code["read-weights"], "This file's reader leaves no choice of device.")
    construct = _inside("device", code["construct"]) if subject.steps.apply else code["construct"]
    return subject.usual.having(read_weights=read, construct=construct)


def _program(subject: Subject, suffix: str, save: str, load: str) -> Loader:
    loader = subject.usual.having(
        import_model="",
        read_weights=load,
        construct="",
        apply_weights="",
        to_device=subject.input_code,
    )
    return dataclasses.replace(loader, conversion=subject.conversion(suffix, save))


def _require_exportable(subject: Subject, own_format: str) -> None:
    subject.require(own_format not in subject.steps.formats, "The file has this format already.")
    subject.require("torchscript" not in subject.steps.formats, "The file is a program already.")
    is_module = re.search(r"^model(\.\w+\(\))?\.to\(", subject.usual.code["to-device"], re.M)
    subject.require(is_module, "Only a module can be exported.")
    has_own_inputs = subject.usual.code["construct"].startswith("model, inputs")
    subject.require(not has_own_inputs, "Its inputs come from the code that would be left out.")
    subject.require("= example" not in subject.input_code, "Its inputs come from the file.")
    subject.require(subject.conditions.workload.inputs, "It takes no tensor to trace.")


def _torchscript(subject: Subject) -> Loader:
    _require_exportable(subject, "torchscript")
    save = (
        f"args, kwargs = (lambda *a, **k: (a, k))({subject.conditions.workload.arguments_code})\n"
        "example = {'example_kwarg_inputs': kwargs} if kwargs else {'example_inputs': args}\n"
        "with torch.no_grad():\n"
        "    torch.jit.trace(model, **example, strict=False, check_trace=False).save(converted)\n"
    )
    return _program(subject, "pt", save, "model = torch.jit.load(converted, map_location=device)")


def _export(subject: Subject) -> Loader:
    _require_exportable(subject, "export")
    save = (
        f"args, kwargs = (lambda *a, **k: (a, k))({subject.conditions.workload.arguments_code})\n"
        "torch.export.save(torch.export.export(model, args, kwargs), converted)\n"
    )
    return _program(subject, "pt2", save, "model = torch.export.load(converted).module()")


def _benchmark_off(subject: Subject) -> Loader:
    subject.require_cuda()
    call = subject.usual.code["first-call"]
    subject.require(call.startswith(BENCHMARK_CODE), "It is off already.")
    return subject.usual.having(first_call=call.removeprefix(BENCHMARK_CODE))


def _benchmark_on(subject: Subject) -> Loader:
    subject.require_cuda()
    call = subject.usual.code["first-call"]
    subject.require(not call.startswith(BENCHMARK_CODE), "It is on already.")
    return subject.usual.having(first_call=BENCHMARK_CODE + call)


def _module_loading(subject: Subject, mode: str) -> Loader:
    subject.require_cuda()
    present = subject.environment.get("CUDA_MODULE_LOADING", "LAZY")
    subject.require(present != mode, f"It is {mode.lower()} already.")
    setting = f"import os\nos.environ['CUDA_MODULE_LOADING'] = {mode!r}\n"
    return subject.usual.having(import_torch=setting + subject.usual.code["import-torch"])


def _no_init(subject: Subject) -> Loader:
    subject.require_cuda()
    lines = subject.usual.code["device-init"].splitlines()
    return subject.usual.having(device_init="".join(x for x in lines if "set_device" in x))


def _toy_operation(subject: Subject) -> Loader:
    subject.require(subject.conditions.device.queues_work, _ON_CPU)
    *start, wait = subject.usual.code["device-init"].splitlines(keepends=True)
    return subject.usual.having(device_init="".join([*start, _TOY_CODE, wait]))


# probes/coldstart/spec.py has their names.
MAKERS: dict[str, Callable[[Subject], Loader]] = {
    "meta-mmap": _meta_and_mmap,
    "meta": _meta,
    "mmap": _mmap,
    "safetensors": _safetensors,
    "direct": _direct,
    "torchscript": _torchscript,
    "export": _export,
    "benchmark-off": _benchmark_off,
    "benchmark-on": _benchmark_on,
    "lazy-modules": lambda subject: _module_loading(subject, "LAZY"),
    "eager-modules": lambda subject: _module_loading(subject, "EAGER"),
    "no-init": _no_init,
    "toy-op": _toy_operation,
}
