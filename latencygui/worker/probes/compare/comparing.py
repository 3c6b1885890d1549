"""The rounds that give the verdict, with all sides in memory or one at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from latencygui.records import compare
from latencygui.records.compare import FEWEST_ROUNDS, Measured
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.paging import Usage
from latencygui.records.plain import from_plain
from latencygui.records.ratio import BLOCKS, centre_of, margin_of, paired_ratio
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings
from latencygui.records.speedups import compiles
from latencygui.worker.models.speeding import compile_each_alone
from latencygui.worker.probes.child import Cancelled
from latencygui.worker.probes.compare import details, room
from latencygui.worker.probes.compare.contender import Contender, Plan
from latencygui.worker.probes.context import ProbeContext
from latencygui.worker.probes.footprint import give_back_memory
from latencygui.worker.probes.rounds import Rounds
from latencygui.worker.probes.subject import describe_environment

PRECISE = 0.005
USUAL_ROUNDS, USUAL_S, LONGEST_S = 40, 1.5, 10.0
PUBLISH_EVERY_S = 2.0


def is_enough(medians: Sequence[Sequence[float]], elapsed_s: float, seconds: float | None) -> bool:
    """Looks at the intervals' widths and never at their place: to stop at the first verdict
    would raise the rate of false ones."""
    rounds = len(medians[0])
    if rounds < FEWEST_ROUNDS:
        return False
    if seconds is not None or elapsed_s >= LONGEST_S:
        return elapsed_s >= (seconds or LONGEST_S)
    if rounds % BLOCKS or rounds < 2 * BLOCKS:
        return False
    if rounds >= USUAL_ROUNDS and elapsed_s >= USUAL_S:
        return True
    ratios = [paired_ratio(each, medians[0]) for each in medians[1:]]
    return bool(ratios) and max(map(margin_of, ratios)) <= PRECISE


class Comparison:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._took_turns = False
        self._notes: list[str] = []
        self._environment = describe_environment()
        self._plans: dict[int, Plan] = {}
        self._sides: dict[int, Measured] = {}
        for index, side in enumerate(context.options["sides"]):
            if "recorded" in side:
                self._sides[index] = from_plain(Measured, side["recorded"])
            else:
                request = from_plain(ModelRequest, side["request"])
                settings = from_plain(Settings, side["settings"])
                self._plans[index] = Plan(request, settings, f"Side {index + 1}")
        self._has_recording = bool(self._sides)
        compiled = [p.settings for p in self._plans.values() if compiles(p.settings.speedups)]
        if len(compiled) > 1 and not any(each.vary_shapes > 1 for each in compiled):
            compile_each_alone(2 * len(compiled))  # taking turns loads each twice

    def run(self) -> dict[str, Any]:
        context = self._context
        context.describe(environment=self._environment)
        with contextlib.suppress(Cancelled):
            if (context.options.get("take_turns") and len(self._plans) > 1) or not self._together():
                self._take_turns()
            for index, plan in self._plans.items() if context.options.get("details") else ():
                context.publish(self._data())
                give_back_memory()
                self._add_details(index, plan)
        return self._data()

    def _data(self) -> dict[str, Any]:
        sides = [side for _, side in sorted(self._sides.items())]
        return compare.conclusion(sides, self._took_turns, self._notes)

    def _together(self) -> bool:
        """False if they do not fit."""
        try:
            with self._loaded(list(self._plans)) as contenders:
                busy = {i: each.busy_ms() for i, each in contenders.items() if self._has_recording}

                def keep(rounds: Rounds) -> None:
                    for place, (index, each) in enumerate(contenders.items()):
                        times = (rounds.medians[place], rounds.samples[place], rounds.usage[place])
                        self._keep(index, each.conditions, *times, busy.get(index))

                self._play(list(contenders.values()), self._context.options.get("seconds"), keep)
            return True
        except (Failure, MemoryError) as error:
            if not (room.ran_out(error) and len(self._plans) > 1):
                raise
        self._notes.append("The models do not fit in memory together.")
        return False

    def _take_turns(self) -> None:
        """There and back, so that a steady drift falls on all alike."""
        self._took_turns = True
        medians: dict[int, list[float]] = {index: [] for index in self._plans}
        samples: dict[int, list[float]] = {index: [] for index in self._plans}
        usage = dict.fromkeys(self._plans, Usage())
        visits = [*self._plans, *reversed(self._plans)]
        seconds = (self._context.options.get("seconds") or 2 * USUAL_S) / len(visits)

        def visit(index: int) -> None:  # a function, so that nothing of the model outlives it
            with self._loaded([index]) as contenders:
                side = contenders[index]
                rounds = self._play([side], seconds)
                medians[index] += rounds.medians[0]
                samples[index] += rounds.samples[0]
                usage[index] += rounds.usage[0]
                times = (medians[index], samples[index], usage[index])
                self._keep(index, side.conditions, *times, side.busy_ms())

        for number, index in enumerate(visits, 1):
            give_back_memory()
            visit(index)
            if number >= len(self._plans):
                self._context.publish(self._data())

    @contextlib.contextmanager
    def _loaded(self, indices: Sequence[int]) -> Iterator[dict[int, Contender]]:
        # All or none get a thread, so that they stay alike in everything else.
        own_threads = len({self._plans[index].settings.cudnn_benchmark for index in indices}) > 1
        contenders: dict[int, Contender] = {}
        with contextlib.ExitStack() as stack:
            for index in indices:
                room.check_room(list(contenders.values()))
                contenders[index] = side = Contender(self._plans[index], self._context, own_threads)
                stack.callback(side.close)
                if index == min(self._plans):
                    self._context.describe(side.conditions, self._environment)
            for side in contenders.values():
                side.warm_up()
            yield contenders

    def _play(
        self,
        sides: Sequence[Contender],
        seconds: float | None,
        keep: Callable[[Rounds], None] | None = None,
    ) -> Rounds:
        rounds = Rounds(sides)
        began = published = time.monotonic()
        while not is_enough(rounds.medians, time.monotonic() - began, seconds):
            if self._context.should_stop:
                if keep and len(rounds) >= 2:
                    keep(rounds)
                raise Cancelled
            if keep and len(rounds) >= 2 and time.monotonic() > published + PUBLISH_EVERY_S:
                keep(rounds)
                self._context.publish(self._data())
                published = time.monotonic()
            for side in sides:
                side.enter_round(len(rounds) + 1)
            rounds.play()
        if keep:
            keep(rounds)
        return rounds

    def _keep(
        self,
        index: int,
        conditions: Conditions,
        medians: Sequence[float],
        samples: Sequence[float],
        usage: Usage,
        busy_ms: float | None,
    ) -> None:
        self._sides[index] = Measured(
            conditions,
            self._environment,
            latency_ms=statistics.median(samples),
            margin=margin_of(centre_of(medians)),
            calls=len(samples),
            samples_ms=compare.thinned(samples),
            rounds_ms=tuple(medians),
            busy_ms=busy_ms,
            paging=usage.paging,
        )

    def _add_details(self, index: int, plan: Plan) -> None:
        try:
            for figures in details.from_fresh_process(self._context, plan):
                side = self._sides[index]
                if self._has_recording or self._took_turns:  # the interval rests on the one it has
                    figures.pop("busy_ms", None)
                self._sides[index] = dataclasses.replace(side, **figures)
        except Failure as failure:
            self._notes.append(f"{plan.label} lacks some figures. {failure.text}")
