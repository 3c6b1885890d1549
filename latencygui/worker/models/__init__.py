"""From a MODEL, or from live objects, to a callable and its inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.models.built import Built, Progress
from latencygui.worker.models.demos import build_demo
from latencygui.worker.models.libraries import build_untrained, parse_architecture
from latencygui.worker.models.loaded import LoadedModel, Prepared
from latencygui.worker.models.user_code import build_user_model, parse_user_source

__all__ = ["LoadedModel", "Prepared", "adopt", "load", "preload"]


def load(request: ModelRequest, progress: Progress) -> LoadedModel:
    return LoadedModel(_build(request, progress), request.source)


def adopt(model: Callable[..., Any], inputs: Any) -> LoadedModel:
    """`inputs` is a tensor, a tuple of arguments, a dict of keywords, or None for a guess."""
    if not callable(model):
        raise Failure(
            "usage", f"A {type(model).__name__} cannot be called. Pass a module or a function."
        )
    name = getattr(model, "__name__", type(model).__name__)
    code = f"# Define `model`{'' if inputs is None else ' and `inputs`'} as in your own program."
    built = Built(model, name, code, own_inputs=inputs, input_origin="as passed")
    return LoadedModel(built, name, is_live=True)


def preload() -> None:
    """Does the slow part of opening a checkpoint before one is chosen."""
    with contextlib.suppress(Exception):  # a load that needs it will say what is wrong
        import torchvision  # noqa: F401


def _build(request: ModelRequest, progress: Progress) -> Built:
    scheme, _, name = request.source.partition(":")
    if scheme == "demo":
        return build_demo(name)
    if architecture := parse_architecture(request.source):
        return build_untrained(architecture, progress)
    if source := parse_user_source(request.source):
        return build_user_model(source, progress)
    raise Failure("unreadable", f"Cannot open {request.source}.")
