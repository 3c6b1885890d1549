"""Checks that this machine has what an export needs, and words its failures and its notes."""

import contextlib
import traceback
from collections.abc import Collection, Iterator

import torch

from latencygui.doctor.requirements import GET_COMPILER
from latencygui.records.errors import Failure
from latencygui.records.export_code import CPU_PROVIDER, CUDA_PROVIDER, ONNX, PACKAGE
from latencygui.records.speedups import exports
from latencygui.worker.runtimes.torch.failures import as_clause, require


def check_export_needs(names: Collection[str], device: torch.device) -> None:
    if ONNX in names:
        # That package imports this one.
        from latencygui.worker.runtimes.onnx.session import check_device, import_runtime

        check_device(import_runtime("Running an ONNX export"), device)
        require("onnxscript", "Exporting to ONNX")
    if PACKAGE in names:
        from torch._inductor.cpp_builder import get_cpp_compiler

        try:
            get_cpp_compiler()
        except RuntimeError as error:
            text = "AOTInductor needs a C++ compiler, and torch finds none."
            raise Failure("usage", f"{text} {GET_COMPILER}") from error


@contextlib.contextmanager
def explaining_export() -> Iterator[None]:
    """Words a failed export, which is no fault of the model's."""
    try:
        yield
    except Exception as error:
        said = as_clause(error)
        if "data-dependent" in said:
            said = f"It cannot follow a branch or a size that a tensor's values decide ({said})"
        text = f"The export failed. {said}. Keep this model in torch."
        raise Failure("usage", text, traceback.format_exc()) from error


def export_notes(names: Collection[str], device: torch.device) -> list[str]:
    """Returns what a run with these speed-ups must say about itself."""
    notes = ["The first call with each shape builds the export."] if exports(names) else []
    if ONNX in names and device.type == "cuda":
        notes.append(
            f"ONNX Runtime runs it on its {CUDA_PROVIDER}, and the copies through the host are "
            "in the time. Tune names any nodes that leave the GPU."
        )
    elif ONNX in names:
        notes.append(f"ONNX Runtime runs it on its {CPU_PROVIDER}.")
    return notes
