"""Defines Tune's options, and checks them."""

import math
from dataclasses import dataclass

from latencygui.records.errors import Failure


@dataclass(frozen=True)
class TuneSpec:
    tolerance: float = 1e-2
    budget_s: float = 180.0
    may_compile: bool = True
    is_child: bool = False  # set for the process that runs the model

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            text = f"The tolerance cannot be {self.tolerance:g}. Give 0 or more, as 0.01."
            raise Failure("usage", text)
        if not 0 < self.budget_s < math.inf:
            text = f"The budget cannot be {self.budget_s:g}. Give seconds, more than 0."
            raise Failure("usage", text)
