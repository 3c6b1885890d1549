"""Lists the names that a pickle may use without the user's consent."""

# ruff: noqa: SIM905  (long lists of names read better as words)

import argparse
import importlib
import io
import pathlib
import re
import types
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch import nn

from latencygui.worker.runtimes.torch.formats.pickles.rehearsal import load_tensors


class Placeholder(nn.Module):
    """Stands in for a class that is never run. It keeps a module's tree, and so its weights."""

    pickled_name = ""

    def __init__(self, *arguments: Any) -> None:
        self.__dict__["arguments"] = arguments

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and "_modules" in state:
            super().__setstate__(state)
        else:
            self.__dict__["state"] = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Ignores an item, since the class may have been a dict."""

    def extend(self, items: Any) -> None:
        """Ignores the items, since the class may have been a list."""


def placeholder(name: str) -> type[Placeholder]:
    return type(name.rpartition(".")[2], (Placeholder,), {"pickled_name": name})


def _numpy_scalar(dtype: Any, data: Any = None) -> Any:
    """Rebuilds a NumPy number, which layers often hold, as `Linear(np.prod(shape), 10)` does."""
    code = (getattr(dtype, "arguments", None) or [""])[0]
    if isinstance(code, str) and re.fullmatch("[biuf][1248]", code) and isinstance(data, bytes):
        return np.frombuffer(data, code)[0].item()
    return placeholder("numpy.generic")()


def _storage_from_bytes(data: bytes) -> Any:
    """Replaces torch's `_load_from_bytes`, which unpickles without restriction."""
    return load_tensors(io.BytesIO(data))


PATHS: dict[str, Any] = {
    f"{module}.{pure}{system}Path": getattr(pathlib, f"Pure{system}Path")
    for module in ("pathlib", "pathlib._local")
    for pure in ("", "Pure")
    for system in ("Posix", "Windows")
}
_NUMPY = ("numpy.core", "numpy._core")
_DICTS = """
    easydict.EasyDict addict.addict.Dict munch.Munch yacs.config.CfgNode
    pytorch_lightning.utilities.parsing.AttributeDict lightning_fabric.utilities.data.AttributeDict
    lightning.pytorch.utilities.parsing.AttributeDict lightning.fabric.utilities.data.AttributeDict
""".split()
# These plain values are rebuilt by code of ours or by classes that only store what they are given.
_SUBSTITUTES: dict[str, Any] = {
    **PATHS,
    **dict.fromkeys(_DICTS, OrderedDict),
    **{f"{core}.multiarray.scalar": _numpy_scalar for core in _NUMPY},
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    "collections.defaultdict": lambda *factory: OrderedDict(),
    "collections.deque": lambda *items_and_limit: [],
    "torch.torch_version.TorchVersion": str,
    "torch.storage._load_from_bytes": _storage_from_bytes,
    "builtins.slice": slice,
    "builtins.frozenset": lambda items=(): frozenset(items if isinstance(items, list) else ()),
}
DICTS = frozenset([*_DICTS, "collections.defaultdict"])
# These are good enough to find weights beside, but a module that holds one would differ.
APPROXIMATED = DICTS | {"collections.deque"}
# Training scripts save these beside the weights. Each becomes a Placeholder.
_IGNORED = frozenset(
    """
    numpy.dtype numpy.ndarray datetime.datetime datetime.date datetime.timedelta datetime.timezone
    decimal.Decimal fractions.Fraction uuid.UUID typing.Any builtins.object builtins.dict
    builtins.list builtins.tuple builtins.int builtins.float builtins.str builtins.bool
    builtins.bytes builtins.range omegaconf.dictconfig.DictConfig omegaconf.listconfig.ListConfig
    omegaconf.base.ContainerMetadata omegaconf.base.Metadata
    """.split()
    + [f"omegaconf.nodes.{kind}Node" for kind in "Any String Integer Float Boolean Path".split()]
    + [f"numpy.{kind}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)]
    + [f"{core}.multiarray._reconstruct" for core in _NUMPY]
    + [f"{core}.numeric._frombuffer" for core in _NUMPY]
    + [f"torch.optim.{name.lower()}.{name}" for name in ("SGD", "Adam", "AdamW", "RMSprop")]
)

# Of these packages, only the nn.Module classes are allowed.
_MODEL_PACKAGES = (
    "torch.nn.modules.",
    "torch.nn.parallel.data_parallel.",
    "torch.ao.nn.",
    "torchvision.models.",
    "torchvision.ops.",
    "timm.models.",
    "timm.layers.",
)
_CODE_GENERATORS = re.compile(r"feature_extraction|_fx|__")  # torch.fx writes Python and runs it.
_DETECTION = "torchvision.models.detection"
_HELPERS = frozenset(
    [
        "functools.partial",
        *(f"torch.nn.functional.{name}" for name in "relu gelu silu leaky_relu elu tanh".split()),
        *(f"torch._C._nn.{name}" for name in ("gelu", "softplus")),
        *(f"{_DETECTION}._utils.{name}" for name in "BoxCoder BoxLinearCoder Matcher".split()),
        f"{_DETECTION}._utils.SSDMatcher",
        f"{_DETECTION}._utils.BalancedPositiveNegativeSampler",
        "torchvision.ops.boxes.box_iou",
        "torchvision.ops.poolers.LevelMapper",
        "timm.layers.format.Format",
    ]
)


def is_built_in(name: str) -> bool:
    return name in torch._weights_only_unpickler._get_allowed_globals()


def substitute(name: str) -> Any:
    """Returns what to use for a plain value's class, or None if the name is not one."""
    if name in _IGNORED or name.startswith("__main__."):  # No file says what __main__ was.
        return placeholder(name)
    return _SUBSTITUTES.get(name)


def library_class(name: str) -> Any:
    """Returns the real object behind a reviewed name, or None for any other."""
    may_be_layer = name.startswith(_MODEL_PACKAGES) and not _CODE_GENERATORS.search(name)
    if not may_be_layer and name not in _HELPERS:
        return None
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError):
        return None
    is_module = isinstance(found, type) and issubclass(found, nn.Module)
    is_at_home = is_module and f"{found.__module__}.".startswith(_MODEL_PACKAGES)
    is_plain = is_at_home and not _CODE_GENERATORS.search(found.__module__)
    return found if is_plain or name in _HELPERS else None
