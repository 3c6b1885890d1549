"""Sizes the open dimensions of a `.onnx` file like the input of the torch model beside it.

Left to its own guesses, the file would do other work than the model that it was exported from.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from latencygui.probes.compare.spec import SideSpec
from latencygui.records.errors import Failure
from latencygui.records.recording import Conditions
from latencygui.records.source import parse_source
from latencygui.worker.runtimes.onnx.graph import read_graph
from latencygui.worker.runtimes.onnx.inputs import specs_like


def sized_like_torch(
    spec: SideSpec, own: Conditions, others: Iterable[Conditions]
) -> SideSpec | None:
    """Returns the side with the shapes of the first torch model that it fits, if those are new."""
    path, is_graph = parse_source(spec.request.source).file, not own.model.runs_in_torch
    if not (path and is_graph) or own.model.is_exported or spec.settings.inputs:
        return None
    if not own.workload.inputs:  # No sizes would be given, and so it would be loaded for ever.
        return None
    for other in others:
        if other.model.runs_in_torch and other.workload.inputs:
            if own.workload.has_shapes_of(other.workload):
                return None
            with contextlib.suppress(Failure):
                inputs = specs_like(read_graph(path), other.workload.inputs)
                return replace(spec, settings=replace(spec.settings, inputs=inputs))
    return None
