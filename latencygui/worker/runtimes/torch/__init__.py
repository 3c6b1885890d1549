"""Turns a MODEL, or live objects, into a callable and its inputs.

`formats/` reads checkpoints, `architectures/` finds the network for their weights, and `inputs/`
makes what it is called with. Every source ends as a `Built`, which a `LoadedModel` makes ready.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.source import LIBRARIES, Source, parse_source
from latencygui.worker.runtimes.torch.architectures import index, libraries
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.demos import build_demo
from latencygui.worker.runtimes.torch.formats.dispatch import open_checkpoint
from latencygui.worker.runtimes.torch.formats.hub import download
from latencygui.worker.runtimes.torch.loaded import LoadedModel
from latencygui.worker.runtimes.torch.placement import held_modules
from latencygui.worker.runtimes.torch.prepared import Prepared
from latencygui.worker.runtimes.torch.script_line import build_caught
from latencygui.worker.runtimes.torch.user_code import UserSource, build_user_model

__all__ = ["LoadedModel", "Prepared", "adopt", "load", "preload"]


def load(request: ModelRequest, progress: Progress) -> LoadedModel:
    source = parse_source(request.source)
    return LoadedModel(_build(source, request, progress), str(source))


def adopt(model: Callable[..., Any], inputs: Any) -> LoadedModel:
    """Takes a live model. `inputs` is a tensor, a tuple, a dict of keywords, or None to guess."""
    if not callable(model):
        text = f"A {type(model).__name__} cannot be called. Pass a module or a function."
        raise Failure("usage", text)
    name = getattr(model, "__name__", type(model).__name__)
    code = f"# Define `model`{'' if inputs is None else ' and `inputs`'} as in your own program."
    built = Built(model, name, code, own_inputs=inputs, input_origin="as passed")
    return LoadedModel(built, name, is_live=True)


def preload() -> None:
    """Does the slow part of opening a checkpoint before one is chosen."""
    with contextlib.suppress(Exception):  # A load that needs it will say what is wrong.
        index.read_index()
        import torchvision  # noqa: F401


def _build(source: Source, request: ModelRequest, progress: Progress) -> Built:
    if not str(source).strip():
        raise Failure("usage", "No model was named. Give a checkpoint, or try demo:rollout.")
    if source.is_checkpoint:
        path = source.absolute().file or download(source.name, request.weights, progress)
        return open_checkpoint(path, request, progress)
    if source.line is not None:
        return build_caught(source)
    if request.arch or request.weights:
        raise Failure(
            "usage",
            f"{request.source} is not a checkpoint, so it has no architecture or weights to "
            "choose. Give the checkpoint as the model, and this as its --arch.",
        )
    if source.kind in LIBRARIES:
        return libraries.build_untrained(libraries.find_architecture(source), progress)
    if source.kind != "code":
        return build_demo(source.name)
    own = UserSource.of(source)
    built = build_user_model(own, progress)
    if any(list(module.parameters()) for module in held_modules(built.model).values()):
        built.notes.append(f"The weights are random, unless {own.path.name} loads its own.")
    return built
