"""Holds the options of Layers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FirstCallTask:
    """Tells the fresh process to call and divide the model as the steady call was."""

    by_operator: bool
    returns_unfinished: bool
    token_limit: int


@dataclass(frozen=True)
class LayersSpec:
    first_call: bool = True  # whether to trace it too, in a fresh process
    child_task: FirstCallTask | None = None  # set only for that process
    only_busy_time: bool = False  # for a run whose calls wait; the engine asks for it
