"""Loads a model with the library that runs it. The rest of the worker knows only this interface."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import device as TorchDevice

from latencygui.records.generation import Request
from latencygui.records.model import ONNX_RUNTIME, TORCH, ModelInfo, ModelRequest, Workload
from latencygui.records.source import parse_source
from latencygui.worker.runtimes.onnx.exported import ExportedModel
from latencygui.worker.runtimes.onnx.from_file import FileModel
from latencygui.worker.runtimes.torch import Prepared
from latencygui.worker.runtimes.torch import load as load_with_torch
from latencygui.worker.runtimes.torch.built import ScriptState
from latencygui.worker.runtimes.torch.formats.readers import holds_onnx
from latencygui.worker.runtimes.torch.load_steps import Steps


class Model(Protocol):
    info: ModelInfo
    home_device: TorchDevice | None  # where a live object or a script's model already is
    script: ScriptState | None  # set if it was caught at a line of a script

    def prepare(
        self,
        device: TorchDevice,
        dtype: str | None,
        input_specs: Sequence[str],
        vary_shapes: int,
        request: Request | None = None,
    ) -> Prepared:
        """Returns a callable on that device, with its inputs and the code that makes both.

        With a `request`, the callable generates.
        """

    def sped_up(self, prepared: Prepared, device: TorchDevice, names: Sequence[str]) -> Prepared:
        """Applies the speed-ups of those names."""

    def steps(self, workload: Workload) -> Steps:
        """Returns the code that loads it, phase by phase."""

    def release(self) -> None:
        """Frees its inputs, and leaves a live object as it was found."""


def load(request: ModelRequest, progress: Callable[[str], None]) -> Model:
    source = parse_source(request.source).absolute()
    if (
        source.is_checkpoint
        and source.file
        and request.runtime != TORCH
        and holds_onnx(source.file)
    ):
        return FileModel(source.file, request, progress)
    model = load_with_torch(request, progress)
    return ExportedModel(model, progress) if request.runtime == ONNX_RUNTIME else model
