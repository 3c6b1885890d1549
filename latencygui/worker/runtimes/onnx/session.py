"""Opens an ONNX Runtime session from the code that the user is shown, and says where it runs."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.export_code import CPU_PROVIDER as CPU
from latencygui.records.export_code import CUDA_PROVIDER as CUDA
from latencygui.records.export_code import NO_PROVIDER, ONNX_IMPORT_CODE, session_code
from latencygui.records.plain import Json
from latencygui.text.wording import pip_install
from latencygui.worker.runtimes.torch.failures import listed, reported_as, require

IMPORT_CODE = f"{ONNX_IMPORT_CODE}import numpy\n"
_CODE = """\
@functools.cache
def session_with(threads):
    return new_session(graph, threads)

def as_tensor(y):
    return torch.from_numpy(y) if type(y) is numpy.ndarray and y.dtype.kind != "O" else y

def model(**inputs):  # Neither conversion copies.
    arrays = {name: x.numpy() for name, x in inputs.items()}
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
        command = pip_install(sys.executable, "onnxruntime-gpu")
        cure = f"Choose --device cpu, or uninstall onnxruntime and run: {command}"
        raise Failure("usage", f"This onnxruntime has no {CUDA}. {cure}")


def providers_for(device: torch.device) -> list[tuple[str, dict[str, int]]]:
    return [(CUDA, {"device_id": device.index or 0}) if device.type == "cuda" else (CPU, {})]


def open_session(graph: str | bytes, name: str, device: torch.device) -> Session:
    """Opens a file or an exported graph, with as many threads as torch may use."""
    ((provider, options),) = providers_for(device)
    code = f"import functools\n{IMPORT_CODE}\n{session_code(options.get('device_id'))}\n{_CODE}"
    variables: dict[str, Any] = {"torch": torch, "graph": graph}
    cure = "Export it again, or try a newer onnxruntime."
    with reported_as("unreadable", f"ONNX Runtime cannot load {name}", cure):
        try:
            exec(code, variables)
        except RuntimeError as error:
            if str(error) != NO_PROVIDER.format(provider):
                raise
            cure = "Install the CUDA and cuDNN that it was built for, or choose --device cpu."
            raise Failure("usage", f"{error} {cure}") from error
    threads = torch.get_num_threads()
    session = variables["session_with"](threads)
    note = describe_provider(session, provider, variables["onnxruntime"].__version__)
    return Session(variables["model"], code, note, (device, threads), graph, session)


def provider_note(path: Path, device: torch.device) -> str:
    """Says where a file runs. Only a session of its own can tell which nodes leave a GPU."""
    if device.type == "cuda":
        return open_session(str(path), path.name, device).note
    return describe_provider(None, CPU, import_runtime(path.name).__version__)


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
