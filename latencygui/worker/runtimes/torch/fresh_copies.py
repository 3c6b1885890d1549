"""Copies a model as it was before its first call, which is how pasted code meets it."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from latencygui.worker.runtimes.torch.find_tensors import copy_sharing, tensors_of


class FreshCopies:
    """Keeps a copy from before the first call, which may make tensors and keep them.

    A later copy would have a table of positions in full precision, where the user's table is made
    by the sped-up model.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept: nn.Module | None = None
        self._tensors: list[torch.Tensor] = []
        if isinstance(model, nn.Module) and not isinstance(model, torch.jit.ScriptModule):
            self._tensors = tensors_of(model)
            with contextlib.suppress(Exception):  # it holds a lock or a file
                self._kept = copy_sharing(model, self._tensors)

    def drop_unless_needed(self, gives_same_outputs: Callable[[Any], bool]) -> None:
        """Drops the copy after the first call, unless that call kept tensors. Most keep none."""
        if self._kept is None:
            return
        has_changed = {*map(id, tensors_of(self._model))} != {*map(id, self._tensors)}
        with contextlib.suppress(Exception):
            # The copy's outputs differ if the first call made random weights.
            if has_changed and gives_same_outputs(self.model()):
                return
        self._kept, self._tensors = None, []

    def model(self) -> Any:
        return self._model if self._kept is None else copy_sharing(self._kept, self._tensors)
