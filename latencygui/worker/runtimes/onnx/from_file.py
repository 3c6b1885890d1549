"""Makes the graph of a `.onnx` file ready for each run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import torch

from latencygui.records.errors import Failure
from latencygui.records.model import ONNX_RUNTIME, ModelInfo, ModelRequest, Workload
from latencygui.records.source import parse_source
from latencygui.worker.runtimes.onnx.base import HOST, ON_HOST_CODE, OnnxModel
from latencygui.worker.runtimes.onnx.cold_start import steps_of
from latencygui.worker.runtimes.onnx.graph import read_graph
from latencygui.worker.runtimes.onnx.inputs import describe_graph, plan_inputs, specs_of
from latencygui.worker.runtimes.onnx.session import has_cuda, open_session
from latencygui.worker.runtimes.torch.built import Progress
from latencygui.worker.runtimes.torch.inputs.arguments import make_arguments
from latencygui.worker.runtimes.torch.inputs.code import calling_code, input_infos
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.prepared import Prepared


class FileModel(OnnxModel):
    def __init__(self, path: Path, request: ModelRequest, progress: Progress) -> None:
        progress("Reading the file")
        self._path, self._graph = path, read_graph(path)
        super().__init__(f"The ONNX model {path.name}", progress)
        self._inputs: dict[str, torch.Tensor] = {}
        notes = [describe_graph(self._graph)]
        if self._graph.is_quantized:
            notes.append("Most of its weights are quantized to 8 bits.")
        if request.arch or request.weights:
            notes.append("This file is a whole graph, so no architecture or weights are chosen.")
        self.info = ModelInfo(
            name=path.name,
            source=str(parse_source(request.source)),
            parameters=self._graph.parameters,
            stored_dtype=self._graph.dtype,
            notes=tuple(notes),
            cpu_only=not has_cuda(self._onnxruntime),
            runtime=ONNX_RUNTIME,
        )

    def steps(self, workload: Workload) -> Steps:
        return steps_of(self._path, self.session.key[0], self._inputs)

    def _prepare(
        self, device: torch.device, dtype: str | None, specs: Sequence[str], vary_shapes: int
    ) -> Prepared:
        path, own = self._path, self._graph.dtype
        if dtype not in (None, own):
            text = f"The graph of {path.name} fixes its dtype, so it cannot run in {dtype}."
            raise Failure("usage", f"{text} Use {own}, or export it again.")
        plans, origin = plan_inputs(self._graph, specs, vary_shapes, str(path.parent))
        if self._session is None:
            if read_graph(path) != self._graph:  # Each new session reads the file again.
                raise Failure("unreadable", f"{path.name} has changed. Open it again.")
            self._session = open_session(str(path), path.name, device)
        floating, generator = getattr(torch, own), torch.Generator().manual_seed(0)
        calls = [make_arguments(plan, HOST, floating, generator) for plan in plans]
        calls = [call.map(torch.Tensor.contiguous) for call in calls]  # Or each call would copy.
        self._inputs = calls[0].kwargs
        workload = calling_code(plans, None, floating, own_stay=False)
        on_host = "" if device == HOST else ON_HOST_CODE
        workload = dataclasses.replace(
            workload,
            inputs=input_infos(calls[0]),
            input_specs=tuple(specs) or specs_of(plans[0]),
            input_origin=origin,
            dtype=own,
            setup_code=f"graph = {str(path)!r}\n{self._session.code}{on_host}{workload.setup_code}",
        )
        variants = [(call.args, call.kwargs) for call in calls]
        return Prepared(self._session.call, variants, workload, notes=(self._session.note,))
