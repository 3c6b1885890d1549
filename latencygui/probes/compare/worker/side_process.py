"""Keeps a side in a process of its own, which takes each step when it is told to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from latencygui.probes.compare.result import Outputs, Overheads, Precision, Profile
from latencygui.probes.compare.spec import CompareSpec, SideSpec
from latencygui.probes.compare.worker.loaded_side import LoadedSide
from latencygui.records.errors import Failure
from latencygui.records.page_faults import Usage
from latencygui.records.plain import from_plain
from latencygui.records.recording import Conditions
from latencygui.stats.probe_tokens import TimedTokens
from latencygui.worker.probing.child import Child
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.rounds import TURN_MS

Step = Literal[
    "warm-up",
    "turn",
    "tokens",
    "busy",
    "first-call",
    "outputs",
    "precision",
    "overheads",
    "memory",
    "profile",
]


@dataclass(frozen=True)
class _Command:
    step: Step
    first_call: str = ""


@dataclass(frozen=True)
class Answer:
    """Holds what one step found. The other fields keep their defaults."""

    conditions: Conditions | None = None
    first_call_ms: float | None = None
    times_ms: tuple[float, ...] = ()
    usage: Usage = field(default_factory=Usage)
    tokens: TimedTokens | None = None
    busy_ms: float | None = None
    first_call: str = ""
    outputs: Outputs | None = None
    precision: Precision | None = None
    overheads: Overheads | None = None
    peak_bytes: int | None = None
    profile: Profile | None = None


class SideProcess:
    """Stands in for a `LoadedSide` in the rounds. Its process starts loading at once."""

    conditions: Conditions

    def __init__(
        self, spec: SideSpec, context: ProbeContext, progress: Callable[[str], None]
    ) -> None:
        self.usage = Usage()
        self._spec, self._progress = spec, progress
        own = replace(context, request=spec.request, settings=spec.settings)
        self._child = Child(own, "compare", CompareSpec(child_side=spec))

    def close(self) -> None:
        self._child.close()

    def warm_up(self) -> float | None:
        answer = self.ask("warm-up")
        assert answer.conditions
        self.conditions = answer.conditions
        return answer.first_call_ms

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        answer = self.ask("turn")
        self.usage = answer.usage
        return list(answer.times_ms)

    def token_turn(self) -> TimedTokens | None:
        return self.ask("tokens").tokens

    def busy_ms(self) -> float | None:
        return self.ask("busy").busy_ms

    def first_call(self) -> str | Outputs:
        answer = self.ask("first-call")
        return answer.outputs or answer.first_call

    def outputs(self, first_call: str) -> Outputs:
        found = self.ask("outputs", first_call).outputs
        assert found
        return found

    def precision(self) -> Precision | None:
        return self.ask("precision").precision

    def overheads(self) -> Overheads | None:
        return self.ask("overheads").overheads

    def ask(self, step: Step, first_call: str = "") -> Answer:
        self._child.send(_Command(step, first_call))
        try:
            return from_plain(Answer, self._child.answer(self._progress))
        except Failure as failure:
            if "other_model" in failure.facts:  # It names its side already.
                raise
            text = self._spec.named(failure.text)
            raise Failure(failure.id, text, failure.detail, failure.facts) from failure


def serve(context: ProbeContext, spec: SideSpec) -> None:
    """Loads the side, and answers the commands of its `SideProcess`."""
    side = LoadedSide(spec, context, own_thread=False)
    for message in context.commands:
        match (command := from_plain(_Command, message)).step:
            case "warm-up":
                answer = Answer(first_call_ms=side.warm_up(), conditions=side.conditions)
            case "turn":
                answer = Answer(times_ms=tuple(side.turn()), usage=side.usage)
            case "tokens":
                answer = Answer(tokens=side.token_turn())
            case "busy":
                answer = Answer(busy_ms=side.busy_ms())
            case "first-call":
                call = side.first_call()
                answer = Answer(first_call=call) if isinstance(call, str) else Answer(outputs=call)
            case "outputs":
                answer = Answer(outputs=side.outputs(command.first_call))
            case "precision":
                answer = Answer(precision=side.precision())
            case "overheads":
                answer = Answer(overheads=side.overheads())
            case "memory":
                answer = Answer(peak_bytes=side.peak_bytes())
            case "profile":
                answer = Answer(profile=side.profile())
        context.publish(answer)
