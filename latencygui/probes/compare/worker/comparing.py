"""The rounds that give the verdict: in this process, in one for each side, or side after side."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from latencygui.probes.compare import result as compare
from latencygui.probes.compare.result import FEWEST_ROUNDS, Measured
from latencygui.probes.compare.worker import details
from latencygui.probes.compare.worker import memory_fit as room
from latencygui.probes.compare.worker.contender import Contender, Plan
from latencygui.probes.compare.worker.own_process import SideProcess
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.page_faults import Usage
from latencygui.records.plain import from_plain
from latencygui.records.settings import Settings
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import BLOCKS, centre_of, margin_of, paired_ratio
from latencygui.worker.probing.child import Cancelled
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone
from latencygui.worker.timing.footprint import give_back_memory
from latencygui.worker.timing.rounds import Rounds
from latencygui.worker.timing.subject import describe_environment

PRECISE = 0.005
USUAL_ROUNDS, USUAL_S, LONGEST_S = 40, 1.5, 10.0
PUBLISH_EVERY_S = 2.0
REPORT_EVERY_S = 0.5  # each report makes the window paint, perhaps on the model's cores

Sides = dict[int, Contender | SideProcess]  # by their place in the comparison


@dataclasses.dataclass
class _Times:
    """A side's rounds so far, which may come from several processes."""

    medians: list[float] = dataclasses.field(default_factory=list)
    samples: list[float] = dataclasses.field(default_factory=list)
    usage: Usage = dataclasses.field(default_factory=Usage)


class _CannotShare(Exception):
    """The sides would disturb each other in one process. Its text says how."""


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
        self._took_turns = self._is_apart = False
        self._times: dict[int, _Times] = {}
        self._busy_ms: dict[int, float | None] = {}
        self._seconds: float | None = context.options.get("seconds")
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
            compile_each_alone(len(compiled))

    def run(self) -> dict[str, Any]:
        context = self._context
        context.describe(environment=self._environment)
        with contextlib.suppress(Cancelled):
            self._measure()
            data = self._data()
            # Only other processes can add to what is known of sides that are not interleaved.
            is_interleaved = any(each["interleaved"] for each in data["comparisons"])
            if self._is_undecided() and not is_interleaved:
                context.publish(data)
                self._take_turns(2 * USUAL_S)
            for index, plan in self._plans.items() if context.options.get("details") else ():
                context.publish(self._data())
                give_back_memory()
                self._add_details(index, plan)
        has_all = self._sides.keys() >= self._plans.keys()
        return self._data() if has_all else {}

    def _data(self) -> dict[str, Any]:
        sides = [side for _, side in sorted(self._sides.items())]
        return compare.conclusion(sides, self._took_turns, self._notes, self._is_apart)

    def _is_undecided(self) -> bool:
        """Whether there is a gate that cannot tell yet, and time to measure on."""
        percent = self._context.options.get("fail_slower")
        if percent is None or self._seconds is not None:
            return False
        return any(compare.straddles(each, percent) for each in self._data()["comparisons"])

    def _measure(self) -> None:
        if not (self._context.options.get("take_turns") and len(self._plans) > 1):
            try:
                return self._interleave()
            except (Failure, MemoryError) as error:
                if not (room.ran_out(error) and len(self._plans) > 1):
                    raise
            self._notes.append("The models do not fit in memory together.")
        self._took_turns, self._is_apart, self._times = True, False, {}
        return self._take_turns(USUAL_S / len(self._plans))

    def _interleave(self) -> None:
        try:
            return self._share_this_process()
        except _CannotShare as reason:
            self._notes.append(f"{reason}, so each side was measured in two processes of its own.")
        self._is_apart, self._times = True, {}
        for _ in range(2):
            give_back_memory()
            with self._in_own_processes(list(self._plans)) as sides:
                self._play(sides, self._seconds and self._seconds / 2)
        return None

    def _share_this_process(self) -> None:
        # All or none get a thread, so that they stay alike in everything else.
        own_threads = len({plan.settings.cudnn_benchmark for plan in self._plans.values()}) > 1
        sides: dict[int, Contender] = {}
        with contextlib.ExitStack() as stack:
            for index, plan in self._plans.items():
                room.check_room(list(sides.values()))
                sides[index] = side = Contender(plan, self._context, own_threads)
                stack.callback(side.close)
                if index == min(self._plans):
                    self._context.describe(side.conditions, self._environment)
                if len(self._plans) > 1 and (patched := side.find_patch()):
                    raise _CannotShare(f"{plan.label} changes {patched}")
            self._play(self._warmed_up(dict(sides)), self._seconds)
        # Whether a side's memory is faulted in at each call depends on its whole process.
        if any(self._sides[index].paging for index in self._plans):
            self._context.publish(self._data())
            raise _CannotShare("Page faults were seen")

    def _take_turns(self, seconds: float) -> None:
        """There and back, so that a steady drift falls on all alike. `seconds` is for a visit."""
        visits = [*self._plans, *reversed(self._plans)]
        for index in visits:
            give_back_memory()
            with self._in_own_processes([index]) as sides:
                self._play(sides, self._seconds / len(visits) if self._seconds else seconds)
            if self._times.keys() == self._plans.keys():
                self._context.publish(self._data())

    @contextlib.contextmanager
    def _in_own_processes(self, indices: Sequence[int]) -> Iterator[Sides]:
        sides: Sides = {}
        with contextlib.ExitStack() as stack:
            for index in indices:
                sides[index] = SideProcess(self._plans[index], self._context)
                stack.callback(sides[index].close)
            yield self._warmed_up(sides)

    def _warmed_up(self, sides: Sides) -> Sides:
        for index, side in sides.items():
            side.warm_up()
            if index == min(self._plans):
                self._context.describe(side.conditions, self._environment)
            if self._has_recording or self._took_turns or self._is_apart:
                self._busy_ms[index] = side.busy_ms()  # the allowance rests on it
        return sides

    def _play(self, sides: Sides, seconds: float | None) -> None:
        rounds, earlier = Rounds(list(sides.values())), dict(self._times)
        has_all = sides.keys() == self._plans.keys()
        is_paired = has_all and len(sides) > 1 and 0 in sides
        began = published = reported = time.monotonic()
        self._context.progress("Round 1")
        while True:
            rounds.play()
            now = time.monotonic()
            is_done = is_enough(rounds.medians, now - began, seconds)
            is_due = has_all and (self._context.should_stop or now > published + PUBLISH_EVERY_S)
            if is_done or (is_due and len(rounds) >= 2):
                self._keep(sides, rounds, earlier)
                if is_done and not (is_paired and now - began < LONGEST_S and self._is_undecided()):
                    return
                self._context.publish(self._data())
                published = now
            if self._context.should_stop:
                raise Cancelled
            if now > reported + REPORT_EVERY_S:
                self._context.progress(f"Round {len(rounds) + 1}")
                reported = now

    def _keep(self, sides: Sides, rounds: Rounds, earlier: dict[int, _Times]) -> None:
        for place, (index, side) in enumerate(sides.items()):
            before = earlier.get(index, _Times())
            times = self._times[index] = _Times(
                before.medians + rounds.medians[place],
                before.samples + rounds.samples[place],
                before.usage + rounds.usage[place],
            )
            self._sides[index] = Measured(
                side.conditions,
                self._environment,
                latency_ms=statistics.median(times.samples),
                margin=margin_of(centre_of(times.medians)),
                calls=len(times.samples),
                samples_ms=compare.thinned(times.samples),
                rounds_ms=tuple(times.medians),
                busy_ms=self._busy_ms.get(index),
                paging=times.usage.paging,
            )

    def _add_details(self, index: int, plan: Plan) -> None:
        try:
            for figures in details.from_fresh_process(self._context, plan):
                side = self._sides[index]
                if index in self._busy_ms:  # the interval rests on the one it has
                    figures.pop("busy_ms", None)
                self._sides[index] = dataclasses.replace(side, **figures)
        except Failure as failure:
            self._notes.append(f"{plan.label} lacks some figures. {failure.text}")
