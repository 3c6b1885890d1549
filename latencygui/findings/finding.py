"""Defines the evidence that a rule is given, and the finding that it returns."""

from dataclasses import dataclass, field
from typing import Any

from latencygui.records.recording import Conditions
from latencygui.stats.summary import Summary
from latencygui.text.wording import duration


@dataclass(frozen=True)
class Finding:
    id: str  # names it in the terminal, the JSON and the CSV
    title: str
    seen: str  # the observation and its cause
    advice: str  # the next step
    try_it: dict[str, Any] = field(default_factory=dict)  # settings that put it to the test
    iterations: tuple[tuple[int, int], ...] | None = None  # first and end of each; None is all

    @property
    def text(self) -> str:
        return f"{self.seen} {self.advice}"


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    reference: Summary | None  # the run that knows the cost, if any does

    @property
    def conditions(self) -> Conditions:
        return self.summary.conditions

    @property
    def cost_ms(self) -> float | None:
        return self.reference.latency.median if self.reference and self.reference.latency else None

    @property
    def cost_text(self) -> str:
        if self.reference and self.reference.number != self.summary.number:
            return f"{duration(self.cost_ms)} (from run {self.reference.number})"
        return duration(self.cost_ms)

    @property
    def device_noun(self) -> str:
        return "the emulated queue" if self.conditions.device.emulated else "the GPU"

    @property
    def synchronize_code(self) -> str:
        kind = self.conditions.device.kind
        return f"torch.{kind if kind in ('mps', 'xpu') else 'cuda'}.synchronize()"
