"""Prints what this interpreter and its torch can do. `latencygui doctor` runs it by its path.

Each line of its output is a JSON object of further WorkerFacts, so a crash loses only the rest.
It imports nothing of ours, and runs in a Python that is too old for the rest.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.metadata
import json
import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OPTIONAL = ("torchvision", "timm", "transformers", "safetensors")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


def survey() -> Iterator[dict[str, Any]]:
    """Yields facts as it learns them. `doing` names what a crash or a hang would interrupt."""
    yield {"python": platform.python_version(), "compiler": _compiler()}
    yield {"has_headers": Path(sysconfig.get_path("include"), "Python.h").exists()}
    if sys.version_info < (3, 10):  # noqa: UP036
        return
    versions: dict[str, str] = {}
    errors: dict[str, str] = {}

    def try_import(name: str) -> Iterator[dict[str, Any]]:
        yield {"doing": f"import {name}"}
        try:
            versions[name] = str(importlib.import_module(name).__version__)
        except Exception as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                errors[name] = _one_line(error)
        yield {"versions": versions, "errors": errors}

    yield from try_import("numpy")
    yield from try_import("torch")
    if "--brief" in sys.argv or "torch" not in versions:
        return
    with contextlib.suppress(ImportError):  # pip may not know this torch.
        yield {"torch_in_pip": importlib.metadata.version("torch")}
    yield {"doing": "ask the NVIDIA driver", "has_nvidia_card": _has_nvidia_card()}
    yield _driver()
    yield {"doing": "start its GPUs"}
    yield _accelerators(sys.modules["torch"])
    for name in ("triton", *OPTIONAL):
        yield from try_import(name)


def _one_line(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0][:400]}"


def _compiler() -> str:
    """Returns the path of the compiler that torch.compile would take, if there is one."""
    usual = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", usual)) or ""


def _has_nvidia_card() -> bool:
    """Looks for an NVIDIA GPU in ways that need no driver."""
    with contextlib.suppress(OSError):
        for device in Path("/sys/bus/pci/devices").iterdir():
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(NVIDIA_VENDOR) and kind.startswith(DISPLAY_CLASS):
                return True
    return Path("/etc/nv_tegra_release").exists()  # A Jetson's GPU is not on the PCI bus.


def _driver() -> dict[str, Any]:
    """Asks the driver through ctypes, since this environment need not have nvidia-ml-py."""
    try:
        nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        if status := nvml.nvmlInit_v2():
            return {"nvml_status": status}
        version, cuda, count = ctypes.create_string_buffer(96), ctypes.c_int(), ctypes.c_uint()
        nvml.nvmlSystemGetDriverVersion(version, len(version))
        nvml.nvmlSystemGetCudaDriverVersion(ctypes.byref(cuda))
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    except (OSError, AttributeError):
        return {}
    return {
        "nvml_status": 0,
        "driver": version.value.decode(),
        "driver_cuda": f"{cuda.value // 1000}.{cuda.value % 1000 // 10}" if cuda.value else "",
        **({"has_nvidia_card": True} if count.value else {}),
    }


def _accelerators(torch: Any) -> dict[str, Any]:
    facts = {
        "torch_cuda": torch.version.cuda or "",
        "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "other_devices": [
            name
            for name, module in (("mps", "backends"), ("xpu", ""))
            if (kind := getattr(getattr(torch, module, torch), name, None)) and kind.is_available()
        ],
    }
    if torch.version.cuda or torch.version.hip:
        try:
            torch.cuda.init()  # Unlike is_available, this says why it fails.
            facts["architectures"] = torch.cuda.get_arch_list()
            facts["cards"] = [_card(torch, index) for index in range(torch.cuda.device_count())]
        except Exception as error:
            facts["cuda_error"] = _one_line(error)
    return facts


def _card(torch: Any, index: int) -> dict[str, Any]:
    card = torch.cuda.get_device_properties(index)
    facts = {"name": card.name, "capability": f"{card.major}.{card.minor}"}
    try:
        torch.ones(8, device=f"cuda:{index}").sum().item()
    except Exception as error:
        facts["error"] = _one_line(error)
    return facts


def main() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for facts in survey():
        print(json.dumps(facts), file=channel, flush=True)
    print(json.dumps({"doing": ""}), file=channel, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
