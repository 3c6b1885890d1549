"""Builds architectures from torchvision and timm, without downloading anything."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.source import NamedCall, Source, parse_named_call
from latencygui.worker.runtimes.torch.built import SEED_CODE, Built, Progress, run_recipe
from latencygui.worker.runtimes.torch.failures import no_warnings, reported_as, require
from latencygui.worker.runtimes.torch.inputs.configured import timm_input, torchvision_input

# These have frozen batch norms whenever they start from trained weights, and only then.
FROZEN_NORM_DETECTORS = (
    "fasterrcnn_resnet50_fpn",
    "fasterrcnn_mobilenet_v3_large_fpn",
    "fasterrcnn_mobilenet_v3_large_320_fpn",
    "maskrcnn_resnet50_fpn",
    "keypointrcnn_resnet50_fpn",
    "retinanet_resnet50_fpn",
    "fcos_resnet50_fpn",
)
_FREEZE_NORMS = """\
for name, layer in list(model.named_modules()):
    if isinstance(layer, torch.nn.BatchNorm2d):
        model.set_submodule(name, torchvision.ops.FrozenBatchNorm2d(layer.num_features))
"""
# SSDLite keeps its backbone's full tail only when it has downloaded that backbone.
_FULL_TAIL = """\
from unittest import mock
def backbone(**options):
    return torchvision.models.mobilenet_v3_large(**{**options, 'reduced_tail': False})
with mock.patch('torchvision.models.detection.ssdlite.mobilenet_v3_large', backbone):
    """


@dataclass(frozen=True)
class Architecture:
    library: str
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.library}:{NamedCall(self.name, kwargs=self.options)}"

    def having(self, **options: Any) -> Architecture:
        return Architecture(self.library, self.name, {**self.options, **options})


def find_architecture(source: Source) -> Architecture:
    """Looks up `torchvision:NAME` or `timm:NAME` in the installed library."""
    library, named, text = source.kind, parse_named_call(source.name), str(source)
    if named.args:
        raise Failure("usage", f"Name the arguments in {text!r}, as in (num_classes=10).")
    module = require(library, text)
    if library == "timm":
        known, name = module.list_models(), named.name
        exists = module.is_model(name) and ":" not in name
    else:
        known, name = module.models.list_models(), named.name.lower()
        exists = name in known
    if not exists:
        near = difflib.get_close_matches(name, known, 4, 0.5) or ["resnet50"]
        raise Failure("usage", f"{library} has no model {name!r}. Try {', '.join(near)}.")
    return Architecture(library, name, named.kwargs)


def task_of(name: str) -> str:
    from torchvision.models import get_model_builder

    package = get_model_builder(name).__module__.split(".")[2]
    tasks = ("detection", "segmentation", "video", "optical_flow", "quantization")
    return package.replace("_", " ") if package in tasks else "classification"


def recipe(architecture: Architecture) -> str:
    """Returns code that defines `model`."""
    name, options = architecture.name, dict(architecture.options)
    require(architecture.library, f"The architecture {name}")
    if architecture.library == "timm":
        call = NamedCall("timm.create_model", (name,), options)
        return f"import timm\nmodel = {call}\n"
    if task_of(name) in ("detection", "segmentation"):
        options.setdefault("weights_backbone", None)
    if name.endswith(("googlenet", "inception_v3")) and "weights" not in options:
        options.setdefault("init_weights", False)  # Their own initialisation is slow, and warns.
    before = _FULL_TAIL if "ssdlite" in name and not options.pop("reduced_tail", True) else ""
    after = _FREEZE_NORMS if options.pop("frozen_norms", False) else ""
    call = NamedCall("torchvision.models.get_model", (name,), options)
    return f"import torchvision\n{before}model = {call}\n{after}"


def construct(code: str, hollow: bool = False) -> nn.Module:
    """Runs a recipe. A hollow model's parameters are on the meta device, and so cost nothing."""
    with no_warnings():
        # A constructor that runs the model to count channels, as SSDLite's does, needs its
        # input on the meta device too.
        for on_meta in (_meta_parameters(), torch.device("meta")) if hollow else ():
            with contextlib.suppress(NotImplementedError, RuntimeError), on_meta, _NoFilling():
                return run_recipe(code)
        return run_recipe(code)


class _NoFilling(torch.overrides.TorchFunctionMode):
    """Skips initialising meta tensors, which changes nothing yet takes most of a hollow build."""

    _FILLS = frozenset(
        ("normal_", "uniform_", "kaiming_uniform_", "erfinv_", "clamp_", "mul_", "add_", "div_")
    )

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in self._FILLS:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return func(*args, **kwargs)


@contextlib.contextmanager
def _meta_parameters() -> Iterator[None]:
    """Puts only parameters on the meta device, leaving real what a state_dict will not supply."""

    def to_meta(module: nn.Module, name: str, parameter: Any) -> Any:
        if type(parameter) is not nn.Parameter or parameter.is_meta:
            return None
        return nn.Parameter(torch.empty_like(parameter, device="meta"), parameter.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(to_meta):
        yield


def build_untrained(architecture: Architecture, progress: Progress) -> Built:
    progress(f"Building {architecture.name}")
    asked = architecture.options
    is_trained = bool(asked.get("weights") or asked.get("pretrained"))
    if architecture.name in FROZEN_NORM_DETECTORS and not is_trained:
        # Time the operators that the trained model has.
        architecture = architecture.having(frozen_norms=asked.get("frozen_norms", True))
    code = recipe(architecture)
    with reported_as("usage", f"Cannot build {architecture}", "Check its arguments."):
        model = construct(code)
    built = as_built(architecture, model, SEED_CODE + code)
    if not is_trained:
        built.random_weights = True
        built.notes.append(
            "The weights are random. That times like trained weights, unless the model's work "
            "depends on its data, as a detector's does."
        )
    return built


def as_built(architecture: Architecture, model: nn.Module, code: str) -> Built:
    name = architecture.name
    if architecture.library == "timm":
        inputs, origin = timm_input(model, architecture.options), "from timm's configuration"
    else:
        inputs = torchvision_input(model, name, task_of(name))
        origin = "torchvision's size for this model"
    return Built(model, name, code, str(architecture), usual_inputs=inputs, input_origin=origin)
