"""A side in a process of its own, which takes its turns when it is told to."""

import dataclasses
from typing import Any

from latencygui.probes.compare.worker.contender import Contender, Plan
from latencygui.records.errors import Failure
from latencygui.records.page_faults import Usage
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions
from latencygui.worker.probing.child import Child
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.rounds import TURN_MS


class SideProcess:
    """Offers what a `Contender` does. It starts loading at once."""

    conditions: Conditions

    def __init__(self, plan: Plan, context: ProbeContext) -> None:
        self.usage = Usage()
        self._plan, self._progress = plan, context.progress
        own = dataclasses.replace(context, request=plan.request, settings=plan.settings)
        self._child = Child(own, "compare", {"label": plan.label})

    def close(self) -> None:
        self._child.close()

    def warm_up(self) -> None:
        self.conditions = from_plain(Conditions, self._ask("warm-up")["conditions"])

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        answer = self._ask("turn")
        self.usage = Usage(**answer["usage"])
        return list(answer["times"])

    def busy_ms(self) -> float | None:
        return self._ask("busy")["ms"]

    def _ask(self, step: str) -> dict[str, Any]:
        self._child.send({"step": step})
        try:
            return self._child.answer(self._progress)
        except Failure as failure:
            if "side" in failure.facts:
                raise
            text = f"{self._plan.label}, {self._plan.request.source}: {failure.text}"
            raise Failure(failure.id, text, failure.detail, failure.facts) from failure


def serve(context: ProbeContext) -> dict[str, Any]:
    """The other end of a `SideProcess`."""
    assert context.request is not None
    plan = Plan(context.request, context.settings, context.options["label"])
    side = Contender(plan, context, own_thread=False)
    for command in context.commands:
        if command["step"] == "warm-up":
            side.warm_up()
            context.publish({"conditions": to_plain(side.conditions)})
        elif command["step"] == "turn":
            context.publish({"times": side.turn(), "usage": to_plain(side.usage)})
        else:
            context.publish({"ms": side.busy_ms()})
    return {}
