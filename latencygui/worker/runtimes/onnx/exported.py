"""Exports a torch model with the inputs of a run, and makes that graph ready for it."""

import contextlib
import dataclasses
import io
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.export_code import TENSORS_ONLY_CODE, TO_ONNX_CODE
from latencygui.records.model import ONNX_RUNTIME, Workload
from latencygui.worker.runtimes.onnx.base import HOST, ON_HOST_CODE, OnnxModel
from latencygui.worker.runtimes.onnx.session import has_cuda, open_session
from latencygui.worker.runtimes.torch.built import Progress
from latencygui.worker.runtimes.torch.failures import as_clause, no_warnings, reported_as, require
from latencygui.worker.runtimes.torch.inputs.file_versions import version_of_files
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.loaded import LoadedModel
from latencygui.worker.runtimes.torch.prepared import Prepared

_CODE = f"""\
from torch.utils._pytree import tree_flatten, tree_unflatten

def tensors_in(value):
    if torch.is_tensor(value):
        return [value]
    if not isinstance(value, (list, tuple)):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {{}})).values()
    return [tensor for item in value for tensor in tensors_in(item)]

{TENSORS_ONLY_CODE}
{TO_ONNX_CODE}
module = TensorsOnly(model, arguments)
leaves = tree_flatten(arguments)[0]
tensors = [leaf.detach().clone().contiguous() for leaf in leaves if torch.is_tensor(leaf)]
inputs = {{f"input{{number}}": tensor for number, tensor in enumerate(tensors)}}
with torch.no_grad():
    graph = to_onnx(module, tensors).model_proto.SerializeToString()
"""
_OWN_EXPORT = "Export it yourself and open the .onnx file, or run it in torch."


@dataclass(frozen=True)
class _Export:
    key: tuple[object, ...]
    graph: bytes
    inputs: dict[str, torch.Tensor]
    workload: Workload  # of the torch model
    note: str


class ExportedModel(OnnxModel):
    def __init__(self, original: LoadedModel, progress: Progress) -> None:
        if original.info.is_package:
            raise original.info.needs_torch("An export to ONNX needs a torch model")
        super().__init__("--runtime onnxruntime", progress)
        require("onnxscript", "Exporting to ONNX")
        self._original, self.script = original, original.script
        self._export: _Export | None = None
        self.info = dataclasses.replace(
            original.info,
            cpu_only=not has_cuda(self._onnxruntime),
            can_generate=False,
            takes_text=False,
            runtime=ONNX_RUNTIME,
            is_exported=True,
        )

    def steps(self, workload: Workload) -> Steps:
        cure = "Export it yourself, and open the .onnx file."
        raise Failure(
            "usage", f"A cold start needs a file to load, and this export has none. {cure}"
        )

    def release(self) -> None:
        super().release()
        self._export = None
        self._original.release()

    def _prepare(
        self, device: torch.device, dtype: str | None, specs: Sequence[str], vary_shapes: int
    ) -> Prepared:
        if vary_shapes > 1:
            raise self.info.needs_open_shapes()
        prepared = self._original.prepare(HOST, dtype, specs, 0)
        key = (prepared.workload.dtype, tuple(specs), version_of_files(specs, None))
        if self._export is None or self._export.key != key:
            self._export = self._session = None
            self._export = self._export_anew(key, prepared)
        export, own = self._export, self._export.workload
        self._session = self._session or open_session(export.graph, "the export", device)
        arguments = f"arguments = (lambda *args, **kwargs: (args, kwargs))({own.arguments_code})"
        on_host = "" if device == HOST else ON_HOST_CODE
        workload = dataclasses.replace(
            own,
            setup_code=f"{on_host}{own.setup_code}\n{arguments}\n\n{_CODE}\n{self._session.code}",
            arguments_code="**inputs",
            feedback_target_code="inputs['input0']",
        )
        notes = (export.note, self._session.note)
        return Prepared(self._session.call, [((), dict(export.inputs))], workload, notes=notes)

    def _export_anew(self, key: tuple[object, ...], prepared: Prepared) -> _Export:
        self._progress("Exporting to ONNX")
        name, model = self.info.name, prepared.call
        variables: dict[str, Any] = {"torch": torch, "model": model}
        variables["arguments"] = prepared.variants[0]
        try:
            # A failing export prints its whole graph.
            with no_warnings(), contextlib.redirect_stderr(io.StringIO()):
                exec(_CODE, variables)
        except (Exception, SystemExit) as error:
            text = f"{name} cannot be exported to ONNX: {as_clause(error)}."
            raise Failure("unreadable", f"{text} {_OWN_EXPORT}", traceback.format_exc()) from error
        graph, inputs = variables["graph"], variables["inputs"]
        self._progress("Checking the export")
        with reported_as("unreadable", f"The export of {name} cannot be checked", _OWN_EXPORT):
            with torch.no_grad():
                wanted = variables["module"](*map(torch.clone, inputs.values()))
            if not wanted:
                raise ValueError("the model returns no tensor")
            # A session of its own leaves the timed one's first call a first call.
            found = open_session(graph, f"the export of {name}", HOST).call(**inputs)
            gap = max(map(_difference, wanted, found if isinstance(found, list) else [found]))
        note = "It was exported to ONNX for these shapes, which is not timed. On this input "
        if gap or any(each.double().nan_to_num(0, 0, 0).any() for each in wanted):
            note += f"its outputs differ from torch's by at most {gap:.1e} of their largest value."
        else:
            note += "the outputs are empty, or only zeros or NaN, so the export is not checked."
        return _Export(key, graph, inputs, prepared.workload, note)


def _difference(wanted: torch.Tensor, found: torch.Tensor) -> float:
    if wanted.shape != found.shape:
        raise ValueError(f"an output is {tuple(found.shape)}, and {tuple(wanted.shape)} in torch")
    wanted, found = wanted.double(), found.double()
    differs = (wanted != found) & ~(wanted.isnan() & found.isnan())
    if not differs.any():
        return 0.0
    gap = (wanted - found)[differs].abs().max() / wanted.nan_to_num(0, 0, 0).abs().max()
    return float(gap.nan_to_num(torch.inf, torch.inf))
