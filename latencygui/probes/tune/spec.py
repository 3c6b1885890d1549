"""Defines Tune's options, and checks them."""

import math
from dataclasses import dataclass

from latencygui.records.errors import Failure


@dataclass(frozen=True)
class TuneSpec:
    tolerance: float = 1e-2
    budget_s: float = 180.0
    may_compile: bool = True
    sends_files: bool = False  # those of the winner
    is_child: bool = False  # set for the process that runs the model
    logit_tolerance: float | None = None  # for generating; with none, the precision sets it

    def __post_init__(self) -> None:
        for tolerance in (self.tolerance, self.logit_tolerance or 0):
            if not 0 <= tolerance < math.inf:
                text = f"The tolerance cannot be {tolerance:g}. Give 0 or more, as 0.01."
                raise Failure("usage", text)
        if not 0 < self.budget_s < math.inf:
            text = f"The budget cannot be {self.budget_s:g}. Give seconds, more than 0."
            raise Failure("usage", text)
