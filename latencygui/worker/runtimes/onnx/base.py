"""Holds what a file's graph and an exported one have in common as a `Model`."""

from collections.abc import Sequence

import torch

from latencygui.records.generation import Request
from latencygui.records.model import ModelInfo, Workload
from latencygui.worker.runtimes.onnx.session import Session, check_device, import_runtime
from latencygui.worker.runtimes.torch.built import Progress, ScriptState
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.prepared import Prepared

HOST = torch.device("cpu")
ON_HOST_CODE = "device = torch.device('cpu')  # The inputs start on the host.\n"


class OnnxModel:
    info: ModelInfo
    home_device: torch.device | None = None
    script: ScriptState | None = None

    def __init__(self, purpose: str, progress: Progress) -> None:
        self._onnxruntime, self._progress = import_runtime(purpose), progress
        self._session: Session | None = None

    def prepare(
        self,
        device: torch.device,
        dtype: str | None,
        input_specs: Sequence[str],
        vary_shapes: int,
        request: Request | None = None,
    ) -> Prepared:
        if request:
            raise self.info.needs_torch("Generating calls a torch model's own generate()")
        check_device(self._onnxruntime, device)
        if self._session and not self._session.suits(device):
            self._session = None  # This frees its weights before the next one loads them.
        return self._prepare(device, dtype, input_specs, vary_shapes)

    def sped_up(self, prepared: Prepared, device: torch.device, names: Sequence[str]) -> Prepared:
        if names:
            raise self.info.needs_torch(f"The speed-up {names[0]} changes a torch model")
        return prepared

    def steps(self, workload: Workload) -> Steps:
        raise NotImplementedError

    @property
    def session(self) -> Session:
        """Returns the session of the latest `prepare`."""
        assert self._session is not None
        return self._session

    def release(self) -> None:
        self._session = None

    def _prepare(
        self, device: torch.device, dtype: str | None, specs: Sequence[str], vary_shapes: int
    ) -> Prepared:
        raise NotImplementedError
