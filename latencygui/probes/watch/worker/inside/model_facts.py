"""Describes a module that the script is about to call."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

from latencygui.probes.watch.worker.notes import ModelCall

MOST_SHAPES = 4


def describe_call(torch: Any, module: Any, values: Mapping[str, Any]) -> ModelCall | None:
    """Returns None for a module with no weights, such as a loss or a transform."""
    parameters = list(module.parameters())
    if (first := next(itertools.chain(parameters, module.buffers()), None)) is None:
        return None
    layers = [(_kind(each), each) for each in module.modules()]
    arguments = [*values.get("args", ()), *values.get("kwargs", {}).values(), *values.values()]
    tensors = [each for each in arguments if issubclass(type(each), torch.Tensor)]
    return ModelCall(
        name=_kind(module),
        parameters=sum(each.numel() for each in parameters),
        device=first.device.type,
        shapes=", ".join("x".join(map(str, each.shape)) for each in tensors[:MOST_SHAPES]),
        training_layers=sum(
            layer.training and _trains_apart(kind, layer) for kind, layer in layers
        ),
        records_gradients=False,  # Only the call itself can show that.
        has_convolution=any(kind.startswith("Conv") for kind, _ in layers),
        autotunes=bool(torch.backends.cudnn.benchmark),
        could_use_gpu=first.is_cpu and _has_gpu(torch),
    )


def graph_nodes_made(torch: Any) -> int:
    """Counts what autograd has recorded on this thread."""
    return int(torch._C._autograd._get_sequence_nr())


def _kind(module: Any) -> str:
    return str(
        getattr(module, "original_name", type(module).__name__)
    )  # TorchScript has the first.


def _trains_apart(kind: str, layer: Any) -> bool:
    if "Dropout" in kind:
        return getattr(layer, "p", 0) > 0
    return "BatchNorm" in kind and getattr(layer, "track_running_stats", False)


@functools.cache
def _has_gpu(torch: Any) -> bool:
    """Asks NVML, since asking CUDA would make it unusable in the script's forked children."""
    if torch.cuda.is_initialized():
        return True
    return bool(torch.version.cuda) and torch.cuda._device_count_nvml() > 0
