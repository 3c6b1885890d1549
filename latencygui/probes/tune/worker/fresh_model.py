"""The model as pasted code meets it: before its first call."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from latencygui.worker.runtimes.torch.find_tensors import copy_sharing, tensors_of


class FreshModel:
    """A first call may make tensors and keep them, such as a table of positions. A copy from after
    it would have that table in full precision, where the user's is made by the sped-up model."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept: nn.Module | None = None
        self._tensors: list[torch.Tensor] = []
        if isinstance(model, nn.Module) and not isinstance(model, torch.jit.ScriptModule):
            self._tensors = tensors_of(model)
            with contextlib.suppress(Exception):  # it holds a lock or a file
                self._kept = copy_sharing(model, self._tensors)

    def settle(self, gives_same_outputs: Callable[[Any], bool]) -> None:
        """Once the model has been called. Most keep nothing, and then need no copy."""
        if self._kept is None:
            return
        has_changed = {*map(id, tensors_of(self._model))} != {*map(id, self._tensors)}
        with contextlib.suppress(Exception):
            # Not so if the first call made random weights.
            if has_changed and gives_same_outputs(self.model()):
                return
        self._kept, self._tensors = None, []

    def model(self) -> Any:
        return self._model if self._kept is None else copy_sharing(self._kept, self._tensors)
