"""Opens an ONNX Runtime session from the code that the user is shown, and says where it runs."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.plain import Json
from latencygui.worker.runtimes.torch.failures import listed, reported_as, require

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

IMPORT_CODE = """\
import os
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import numpy
import onnxruntime
"""
_CODE = """\
import functools

@functools.cache
def session_with(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its threads spin between calls, and slow whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = onnxruntime.InferenceSession(graph, options, providers={providers!r})
    session.disable_fallback()
    return session

def as_tensor(y):
    return torch.from_numpy(y) if type(y) is numpy.ndarray and y.dtype.kind != "O" else y

def model(**inputs):  # Neither conversion copies.
    arrays = {{name: x.numpy() for name, x in inputs.items()}}
    outputs = session_with(torch.get_num_threads()).run(None, arrays)
    return as_tensor(outputs[0]) if len(outputs) == 1 else [*map(as_tensor, outputs)]

session_with(torch.get_num_threads())
"""


@dataclass(frozen=True)
class Session:
    call: Callable[..., Any]  # takes tensors on the CPU, by name
    code: str  # follows the definition of `graph`, and defines `model`
    note: str
    key: tuple[torch.device, int]
    graph: str | bytes
    native: Any  # the InferenceSession

    def suits(self, device: torch.device) -> bool:
        return self.key == (device, torch.get_num_threads())

    def profile(self, inputs: dict[str, torch.Tensor], calls: int, folder: Path) -> list[Json]:
        """Returns the profiler's events for calls of a twin session, which writes to `folder`."""
        options = self.native.get_session_options()
        options.enable_profiling, options.profile_file_prefix = True, str(folder / "nodes")
        twin = type(self.native)(self.graph, options, providers=providers_for(self.key[0]))
        arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
        for _ in range(calls):
            twin.run(None, arrays)
        text = Path(twin.end_profiling()).read_text("utf-8", errors="replace")
        return list(json.loads(text, strict=False))


def import_runtime(purpose: str) -> Any:
    # Its telemetry would upload from a thread beside the timed call, and nobody asked for it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require("onnxruntime", purpose)


def has_cuda(onnxruntime: Any) -> bool:
    return CUDA in onnxruntime.get_available_providers() and torch.cuda.is_available()


def check_device(onnxruntime: Any, device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        text = f"ONNX Runtime cannot be timed on {device.type}. Choose --device cpu."
        raise Failure("usage", text)
    if device.type == "cuda" and CUDA not in onnxruntime.get_available_providers():
        cure = "Install onnxruntime-gpu in its place, or choose --device cpu."
        raise Failure("usage", f"This onnxruntime has no {CUDA}. {cure}")


def providers_for(device: torch.device) -> list[tuple[str, dict[str, int]]]:
    return [(CUDA, {"device_id": device.index or 0}) if device.type == "cuda" else (CPU, {})]


def open_session(graph: str | bytes, name: str, device: torch.device) -> Session:
    """Opens a file or an exported graph, with as many threads as torch may use."""
    ((provider, _),) = providers = providers_for(device)
    code = IMPORT_CODE + _CODE.format(providers=providers)
    variables: dict[str, Any] = {"torch": torch, "graph": graph}
    cure = "Export it again, or try a newer onnxruntime."
    with reported_as("unreadable", f"ONNX Runtime cannot load {name}", cure):
        exec(code, variables)
    threads = torch.get_num_threads()
    session = variables["session_with"](threads)
    if provider not in session.get_providers():
        text = f"ONNX Runtime could not start its {provider}, and would have run on the CPU."
        cure = "Install the CUDA and cuDNN that it was built for, or choose --device cpu."
        raise Failure("usage", f"{text} {cure}")
    note = describe_provider(session, provider, variables["onnxruntime"].__version__)
    return Session(variables["model"], code, note, (device, threads), graph, session)


def describe_provider(session: Any, provider: str, version: str) -> str:
    """Names the provider and the nodes that left it, and says whether copies are timed."""
    runs = f"ONNX Runtime {version} runs it on its {provider}"
    if provider == CPU:
        unused = ", not on the GPU" if torch.cuda.is_available() else ""
        return f"{runs}{unused}, so no copy to or from a device is in the time."
    copies = (
        "Copying the inputs to the GPU and the outputs back is in the time. "
        "cudnn.benchmark and empty_cache do not reach it."
    )
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return f"{runs}, but is too old to say which nodes left that for the CPU. {copies}"
    left = [
        f"{node.name} ({node.op_type})" if node.name else node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != provider
        for node in part.get_nodes()
    ]
    if not left:
        return f"{runs}, and no node left that. {copies}"
    return f"{runs}, but these nodes left that for the CPU: {listed(left, 8)}. {copies}"
