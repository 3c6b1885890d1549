"""Guesses a model's input from its first layer."""

import inspect
import re
import types
from typing import Any

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape
from latencygui.worker.runtimes.torch.failures import OR_A_LINE
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic
from latencygui.worker.runtimes.torch.inputs.configured import (
    TOKENS,
    configured_input,
    example_input,
)
from latencygui.worker.runtimes.torch.inputs.trial import first_accepted
from latencygui.worker.runtimes.torch.placement import held_modules

_SIDES = (224, 32, 28, 64, 96, 128, 256, 299, 384, 512, 48, 84, 112, 160, 227, 320, 448, 640)
_LENGTHS = (128, 256, 512, 1024, 64, 32, 100, 1000, 2048, 4096, 8000, 16000)
_RECURRENT = ("LSTM", "GRU", "RNN")
_ATTENTION = ("MultiheadAttention",)
_LAYERS = (
    *(f"Conv{kind}{rank}d" for kind in ("", "Transpose") for rank in (1, 2, 3)),
    *("Linear", "Embedding", "EmbeddingBag", *_RECURRENT, *_ATTENTION),
)


Layer = tuple[str, Any]  # a class name from _LAYERS, and the module


def guess(model: Any) -> tuple[Arguments, str]:
    """Returns an input that the model takes, and a phrase that says where it came from."""
    if example := example_input(model):
        return example, "from the model's example_input_array"
    if configured := configured_input(model):
        return configured, "from the model's configuration"
    required = required_arguments(model)
    if required == []:
        return Arguments(), "none needed"
    if type(model).__module__.startswith("diffusers.") and hasattr(model, "config"):
        raise _needs_input("its pipeline decides the sizes and the conditions", required or [])
    layers = _layers(model)
    if not layers:
        raise _needs_input("it has no layer that shows what it takes", required or [])
    tensors = [each for layer in _entry_layers(layers) for each in _inputs_for(layer, model)]
    names = required or ["x"]
    count = len(names)
    candidates = [Arguments(tuple(_argument(name, each) for name in names)) for each in tensors]
    if count > 1:
        firsts = [_inputs_for(layer, model)[0] for layer in layers[:count]]
        candidates.insert(1, Arguments(tuple(firsts + firsts[-1:] * (count - len(firsts)))))
    elif _takes_list(model):
        candidates = [Arguments(([Synthetic(t.shape[1:], fill="uniform")],)) for t in tensors]
    elif type(model) is nn.Linear:  # There is nothing to find out.
        return candidates[0], "from the first layer"

    verdict = first_accepted(model, [[candidate] for candidate in candidates])
    if verdict.accepted is not None:
        origin = "from the first layer" + (" and a size search" if verdict.accepted else "")
        origin += ", tried on a copy that warmed the CPU" if verdict.ran_here else ""
        return candidates[verdict.accepted], origin
    if verdict.plausible is not None and count == 1:
        return candidates[verdict.plausible], "from the first layer, unchecked"
    tried = ", ".join(format_shape(leaf.shape) for leaf in candidates[0].leaves())
    cause = f"it accepts none of the sizes tried (for {tried}: {verdict.objection or 'no result'})"
    raise _needs_input(cause, required or [])


def _argument(name: str, first: Synthetic) -> Synthetic:
    """Returns an argument like the first one, unless its name says what it is."""
    if "mask" in name and first.is_integer:
        return Synthetic(first.shape, torch.int64, "ones")
    if name in ("t", "time", "timestep", "timesteps") and len(first.shape) > 2:
        return Synthetic((1,), torch.int64, "ones")
    return first


def token_bound(model: Any) -> int | None:
    """Returns the size of the model's first embedding table, below which ids are valid."""
    tables = [layer for kind, layer in _layers(model) if kind.startswith("Embedding")]
    return int(_weight(tables[0]).shape[0]) if tables else None


def first_layer_input(model: Any) -> Synthetic | None:
    layers = _layers(model)
    return _inputs_for(layers[0], model)[0] if layers else None


def signature_of(model: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(model.forward if isinstance(model, nn.Module) else model)
    except (TypeError, ValueError, AttributeError):
        return None


def required_arguments(model: Any) -> list[str] | None:
    """Names the arguments that have no default, or returns None if the signature does not tell."""
    if isinstance(model, torch.jit.ScriptModule):
        return [each.name for each in _script_arguments(model) if not each.has_default_value()]
    if (signature := signature_of(model)) is None:
        return None
    parameters = signature.parameters.values()
    required = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return required if required or not parameters else None


def _script_arguments(model: Any) -> list[Any]:
    return model.forward.schema.arguments[1:]


def _takes_list(model: Any) -> bool:
    is_script = isinstance(model, torch.jit.ScriptModule)
    return is_script and str(_script_arguments(model)[0].type) == "List[Tensor]"


def _layers(model: Any) -> list[Layer]:
    """Finds the layers that show their input by class name, which is all that TorchScript keeps."""
    found = []
    for root in held_modules(model).values():
        if isinstance(root, torch.jit.ScriptModule) and not list(root.children()):
            found += _frozen_layers(root)
        for layer in root.modules():
            names = [getattr(layer, "original_name", "")]
            names += [kind.__name__ for kind in type(layer).__mro__]
            names = [name.replace("ReLU", "") for name in names]  # ConvReLU2d is a Conv2d.
            kind = next((name for name in names if name in _LAYERS), None)
            if kind and (kind in _RECURRENT + _ATTENTION or _weight(layer) is not None):
                found.append((kind, layer))
    return found


def _frozen_layers(model: Any) -> list[Layer]:
    """Makes stand-ins for the layers that freezing turned into operators with constant weights."""
    found = []
    for node in model.graph.nodes():
        operator = re.fullmatch(r"aten::(_convolution|conv\dd|linear|embedding)", node.kind())
        if operator is None:
            continue
        weight = list(node.inputs())[0 if operator[1] == "embedding" else 1].toIValue()
        if isinstance(weight, torch.Tensor):
            kind = f"Conv{weight.ndim - 2}d" if "conv" in operator[1] else operator[1].title()
            found.append((kind, types.SimpleNamespace(weight=weight)))
    return found


def _entry_layers(layers: list[Layer]) -> list[Layer]:
    """Returns the first layer of each kind, since the one defined first may not be called first."""
    first_of_kind: dict[str, Any] = {}
    for kind, layer in layers:
        first_of_kind.setdefault(kind, layer)
    kinds = list(first_of_kind)
    return [(kind, first_of_kind[kind]) for kind in kinds if kind == kinds[0] or kind != "Linear"]


def _weight(layer: Any) -> Any:
    weight = getattr(layer, "weight", None)
    if callable(weight):  # Quantized layers keep theirs packed.
        weight = weight()
    if weight is None and hasattr(layer, "_packed_params"):
        packed = layer._packed_params
        weight = getattr(packed, "_packed_params", packed).unpack()[0]
    is_known = isinstance(weight, torch.Tensor) and not nn.parameter.is_lazy(weight)
    return weight if is_known else None


def _inputs_for(entry: Layer, model: Any) -> list[Synthetic]:
    """Lists inputs that this layer would take, the most usual first."""
    kind, layer = entry
    if kind in _RECURRENT + _ATTENTION:
        if kind in _ATTENTION:
            width = layer.out_proj.weight.shape[0]
        else:
            width = getattr(layer, "input_size", None) or layer.weight_ih_l0.shape[1]
        batch_first = getattr(layer, "batch_first", True)
        return [Synthetic((1, n, width) if batch_first else (n, 1, width)) for n in _LENGTHS]
    rows, columns = _weight(layer).shape[:2]
    if kind == "Linear":
        side = round(columns**0.5)
        images = [(1, 1, side, side)] if side * side == columns else []
        shapes = [(1, columns), *((1, n, columns) for n in _LENGTHS), *images]
        return [Synthetic(shape) for shape in shapes]
    if kind.startswith("Embedding"):
        lengths = (TOKENS, 64, 32, 16, 8, *range(1, TOKENS), 256, 512, 1024)
        limit = _position_limit(model, layer)
        return [Synthetic((1, min(n, limit)), torch.int64, below=rows) for n in lengths]

    channels = rows if "Transpose" in kind else columns * getattr(layer, "groups", 1)
    sizes: list[tuple[int, ...]]
    if kind.endswith("1d"):
        sizes = [(length,) for length in (*_LENGTHS, *range(4, 2048))]
    elif kind.endswith("3d"):
        sizes = [(16, 112, 112), *((n, n, n) for n in (32, 64, 96, 128, 16, 28, 48))]
        sizes += [(frames, side, side) for frames in (16, 8, 32) for side in (224, 112, 64)]
    else:
        sizes = [(side, side) for side in (*_SIDES, *range(4, 513))]
        if "Transpose" in kind:  # It is a generator, which starts from a latent vector.
            sizes = [(1, 1) if channels >= 32 else (32, 32), *sizes]
    return [Synthetic((1, channels, *size)) for size in sizes]


def _position_limit(model: Any, tokens: Any) -> int:
    """Returns the most positions that the model has, which a trial on meta tensors cannot see."""
    tables = [
        len(layer.weight)
        for root in held_modules(model).values()
        for name, layer in root.named_modules()
        if isinstance(layer, nn.Embedding) and layer is not tokens
        if "pos" in name or "wpe" in name
    ]
    return min(tables, default=2**31)


def _needs_input(cause: str, required: list[str]) -> Failure:
    each = f", one for each of {', '.join(required)}" if len(required) > 1 else ""
    cure = f"Give its shape, as in --input 1x3x224x224{each}, {OR_A_LINE}"
    text = f"Cannot guess this model's input: {cause}. {cure}"
    return Failure("needs-input", text, facts={"arguments": required})
