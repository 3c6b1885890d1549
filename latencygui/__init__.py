"""See how long a PyTorch model really takes, and why your stopwatch said otherwise."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from latencygui.records.version import VERSION

if TYPE_CHECKING:
    from latencygui.api import Failure, Recording, compare, explore, measure

__version__: str = VERSION
__all__ = ["Failure", "Recording", "compare", "explore", "measure"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        # Late, because the worker imports this package too and must stay small.
        if name in __all__:
            return getattr(importlib.import_module("latencygui.api"), name)
        raise AttributeError(f"module 'latencygui' has no attribute {name!r}")
