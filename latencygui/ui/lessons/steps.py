"""Defines a lesson and its steps. Their figures come from the run on screen, never from a text."""

from dataclasses import dataclass, field, replace

from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings


@dataclass(frozen=True)
class Step:
    text: str
    model: str
    settings: Settings = field(default_factory=Settings)
    probe: str | None = None  # the step runs this probe, and shows its tab
    emulated_inputs: tuple[str, ...] = ()  # small enough for cpu-queue

    def settings_on(self, device: str) -> Settings:
        inputs = self.emulated_inputs if device == "cpu-queue" else self.settings.inputs
        return replace(self.settings, device=device, inputs=inputs)

    def is_shown_by(self, conditions: Conditions) -> bool:
        wanted = replace(self.settings, cudnn_benchmark=bool(self.settings.cudnn_benchmark))
        return conditions.model.source == self.model and all(
            value in (None, getattr(conditions.settings, key))
            for key, value in vars(wanted).items()
        )


@dataclass(frozen=True)
class Lesson:
    id: str
    title: str
    steps: tuple[Step, ...]
    can_be_emulated: bool = False  # cpu-queue shows the same

    @property
    def recording_name(self) -> str:
        return f"lesson-{self.id}.latency"
