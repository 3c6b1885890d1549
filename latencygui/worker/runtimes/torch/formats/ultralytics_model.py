"""Makes an unpickled ultralytics model what that library's `predict()` runs."""

import inspect
import platform
import sys
from typing import Any

import torch

from latencygui.worker.runtimes.torch.built import Built
from latencygui.worker.runtimes.torch.failures import reported_as

_FUSE = "model = model.float().eval().fuse(verbose=False)"
_LAYOUT = (
    "layout = torch.channels_last if device.type == 'cpu' else torch.contiguous_format\n"
    "model = model.to(memory_format=layout)"
)


def is_ultralytics(model: Any) -> bool:
    return type(model).__module__.startswith("ultralytics.") and hasattr(model, "fuse")


def prepare_as_predict(built: Built) -> None:
    def run(code: str, device: torch.device) -> Any:
        variables = {"torch": torch, "model": built.model, "device": device}
        with reported_as("model-failed", "ultralytics cannot prepare this model", "Upgrade it."):
            exec(code, variables)
        return variables["model"]

    code, changes = _FUSE, "batch norms fused"
    if _chooses_channels_last():
        code, changes = f"{code}\n{_LAYOUT}", f"{changes}, and channels last on a CPU"
        built.rebuild = lambda device: run(_LAYOUT, device)
    built.model, built.code = run(code, torch.device("cpu")), f"{built.code}\n{code}"
    built.notes.append(
        f"It runs as in ultralytics' predict(), with {changes}. Resizing the picture and "
        "non-maximum suppression are not timed."
    )


def _chooses_channels_last() -> bool:
    """Tells whether the installed version does that by itself on this machine's CPU."""
    backend = getattr(sys.modules.get("ultralytics.nn.autobackend"), "AutoBackend", None)
    option = inspect.signature(backend).parameters.get("channels_last") if backend else None
    is_supported = platform.machine() in ("AMD64", "x86_64") and sys.platform != "darwin"
    return option is not None and option.default is None and is_supported
