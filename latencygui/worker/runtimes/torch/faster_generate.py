"""Makes a faster `generate` from a copy of a model, by running the code that the user is shown."""

import dataclasses
import hashlib
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

from latencygui.records.decoder_code import FUSE_LAYERS, REFUSAL, decoder_code
from latencygui.records.errors import Failure, one_line
from latencygui.records.model import Workload
from latencygui.records.speedups import CHANGE_LAYERS, CHANGE_WEIGHTS, FOR_REQUESTS
from latencygui.worker.runtimes.torch.apply_speedups import check_device
from latencygui.worker.runtimes.torch.find_tensors import (
    copy_sharing,
    copy_with_own_weights,
    tensors_of,
)
from latencygui.worker.runtimes.torch.generating import TAKE_GENERATE


def speed_up_generate(
    model: Any,
    names: Sequence[str],
    device: torch.device,
    on_copied: Callable[[], None] = lambda: None,
) -> tuple[Callable[..., Any], str]:
    """Returns the faster `generate`, not yet called, and code that makes it from `model`."""
    if unfit := set(names) - FOR_REQUESTS:
        cure = "Remove that speed-up, or turn generating off."
        raise Failure("usage", f"{min(unfit)} does not apply to generate(). {cure}")
    check_device(names, device)
    code = decoder_code(names)
    try:
        if CHANGE_WEIGHTS.intersection(names):
            model = copy_with_own_weights(model)
        elif CHANGE_LAYERS.intersection(names):
            model = copy_sharing(model, tensors_of(model))
        on_copied()
        return as_module(code).speed_up(model), f"{code}\n\ngenerate = speed_up(model)"
    except Exception as error:
        reason = str(error) if is_refusal(error) else one_line(error)
        text = f"{' + '.join(names)} cannot be applied to this model: {reason}"
        raise Failure("usage", text) from error


def with_faster_generate(workload: Workload, code: str) -> Workload:
    """Returns the workload with set-up code that ends in the faster `generate`."""
    loading = workload.setup_code.removesuffix(TAKE_GENERATE)
    return dataclasses.replace(workload, setup_code=f"{loading}\n\n{code}\nmodel = generate")


def is_refusal(error: BaseException) -> bool:
    """Tells whether the code said what it does not support, which leaves the device as it was."""
    return isinstance(error, NotImplementedError) and str(error).startswith(REFUSAL)


def has_layers_to_fuse(model: Any) -> bool:
    fused = as_module(f"import torch\n{FUSE_LAYERS}").fused
    return any(fused(layer) is not layer for layer in model.modules())


def as_module(code: str) -> Any:
    """Runs code as a module that can be imported, which torch.compile does to read its globals."""
    name = f"speed_up_{hashlib.sha256(code.encode()).hexdigest()[:12]}"
    if name not in sys.modules:
        module = types.ModuleType(name)
        exec(compile(code, "<speed_up>", "exec"), vars(module))
        sys.modules[name] = module
    return sys.modules[name]
