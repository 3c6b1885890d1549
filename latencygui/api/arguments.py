"""Checks the models and settings that Python passes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from latencygui.doctor.requirements import require_torch
from latencygui.records.errors import Failure
from latencygui.records.settings import Settings
from latencygui.records.speedups import split_names
from latencygui.storage.atomic import typed_path

if TYPE_CHECKING:
    from latencygui.worker.runtimes.torch import LoadedModel

Model = Callable[..., Any] | str | os.PathLike[str]  # a live one, or a MODEL

FLAG_NAMES = {"sync": "synchronize", "events": "cuda_events"}


def adopt_live(model: Any, inputs: Any) -> LoadedModel:
    if not callable(model):
        raise Failure("usage", f"Expected a module or a function, not {type(model).__name__}.")
    require_torch()
    from latencygui.worker.runtimes.torch import adopt

    return adopt(model, inputs)


def read_settings(given: dict[str, Any], shapes: str | Sequence[str] | None = None) -> Settings:
    values = {FLAG_NAMES.get(name, name): value for name, value in given.items()}
    known = [field.name for field in dataclasses.fields(Settings) if field.name != "inputs"]
    for name in values.keys() - known:
        raise Failure("usage", f"There is no setting {name!r}. Choose from {', '.join(known)}.")
    for name in ("device", "dtype"):  # torch's own objects are welcome
        if values.get(name) is not None:
            values[name] = str(values[name]).removeprefix("torch.")
    if isinstance(file := values.get("prompt_file"), str | os.PathLike) and file:
        values["prompt_file"] = str(typed_path(os.fspath(file)).absolute())
    if not isinstance(speedups := values.get("speedups", ""), str):
        raise Failure("usage", 'speedups is text, such as "fp16+cuda-graph".')
    values["speedups"] = split_names(speedups)
    inputs = (shapes,) if isinstance(shapes, str) else () if shapes is None else shapes
    if not (isinstance(inputs, list | tuple) and all(isinstance(text, str) for text in inputs)):
        raise Failure("usage", 'A model given by name takes shapes, such as "1x3x224x224".')
    return Settings(**values, inputs=tuple(inputs)).check()
