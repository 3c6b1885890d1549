"""What a rule is given, and what it returns."""

from dataclasses import dataclass, field
from typing import Any

from latencygui.stats.summary import Summary
from latencygui.text.wording import duration


@dataclass(frozen=True)
class Finding:
    id: str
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
    def cost_ms(self) -> float | None:
        return self.reference.latency.median if self.reference and self.reference.latency else None

    @property
    def cost_text(self) -> str:
        borrowed = self.reference and self.reference.number != self.summary.number
        origin = f" (from run {self.reference.number})" if self.reference and borrowed else ""
        return duration(self.cost_ms) + origin

    @property
    def device(self) -> str:
        return "the emulated queue" if self.summary.conditions.device.emulated else "the GPU"

    @property
    def wait_line(self) -> str:
        kind = self.summary.conditions.device.kind
        return f"torch.{kind if kind in ('mps', 'xpu') else 'cuda'}.synchronize()"
