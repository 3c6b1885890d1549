"""Plays the rounds: in this process, in one process for each side, or side after side."""

import contextlib
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from latencygui.probes.compare.result import CompareResult, SideResult, thinned
from latencygui.probes.compare.spec import CompareSpec
from latencygui.probes.compare.worker.examination import Examination
from latencygui.probes.compare.worker.library_patches import find_patch
from latencygui.probes.compare.worker.loaded_side import LoadedSide
from latencygui.probes.compare.worker.memory import check_free_ram, ran_out_of_memory
from latencygui.probes.compare.worker.open_dimensions import sized_like_torch
from latencygui.probes.compare.worker.side_process import SideProcess
from latencygui.probes.compare.worker.verdict import LONGEST_S, USUAL_S, conclude, is_enough
from latencygui.records.errors import Failure
from latencygui.records.page_faults import Usage
from latencygui.records.source import names_line
from latencygui.records.speedups import compiles
from latencygui.stats.probe_tokens import TimedTokens, summarize_turns
from latencygui.stats.ratio import centre_of, margin_of
from latencygui.worker.probing.child import Cancelled
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone
from latencygui.worker.timing.footprint import give_back_memory
from latencygui.worker.timing.rounds import Rounds
from latencygui.worker.timing.subject import describe_environment

PUBLISH_EVERY_S = 2.0
REPORT_EVERY_S = 0.5  # Each report makes the window paint, perhaps on the model's cores.
FEWEST_TOKEN_ROUNDS, MOST_TOKEN_ROUNDS = 3, 40
TOKENS_SHARE = 0.5  # of the time that the rounds took

Sides = dict[int, LoadedSide | SideProcess]  # by their place in the comparison


@dataclass(frozen=True)
class _Times:
    """Holds a side's rounds so far, which may come from several processes."""

    medians: list[float] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    tokens: list[TimedTokens] = field(default_factory=list)


class _CannotShare(Exception):
    """Says how the sides would disturb each other in one process."""


class _Resized(Exception):
    """Says that a side has been given other inputs, so that all must be loaded again."""


class ComparisonRun:
    def __init__(self, context: ProbeContext, spec: CompareSpec) -> None:
        self._context, self._spec = context, spec
        self._took_turns = self._is_apart = False
        self._notes = list(spec.notes)
        self._sizing_notes: list[str] = []  # These outlast a fresh start.
        self._environment = describe_environment()
        # These all go by a side's place in the comparison.
        self._live = {index: side for index, side in enumerate(spec.sides) if not side.recorded}
        self._results = {i: side.recorded for i, side in enumerate(spec.sides) if side.recorded}
        self._times: dict[int, _Times] = {}
        self._busy_ms: dict[int, float | None] = {}
        self._conditions = {index: side.conditions for index, side in self._results.items()}
        self._examination = Examination(self._live.values())
        self._has_side_apart = bool(self._results) or len(spec.sides) == 1
        compiled = [p.settings for p in self._live.values() if compiles(p.settings.speedups)]
        if len(compiled) > 1 and not any(each.vary_shapes > 1 for each in compiled):
            compile_each_alone(len(compiled))

    def run(self) -> CompareResult | None:
        """Compares the sides. Returns None if it is cancelled before every side has a figure."""
        self._context.describe(environment=self._environment)
        with contextlib.suppress(Cancelled):
            self._measure_at_like_sizes()
            # Only other processes can add to what is known of sides that are not interleaved.
            is_interleaved = any(each.interleaved for each in self._conclude().comparisons)
            if self._is_undecided() and not is_interleaved:
                self._publish()
                self._take_turns(2 * USUAL_S)
            if self._spec.details:
                for index in self._live:
                    self._publish()
                    give_back_memory()
                    self._add_details(index)
        return self._conclude() if len(self._results) == len(self._spec.sides) else None

    def _conclude(self) -> CompareResult:
        found, specs = self._examination, self._spec.sides
        sides = [
            replace(found.added_to(side, index), name=specs[index].name)
            for index, side in sorted(self._results.items())
        ]
        notes = [*self._notes, *self._sizing_notes]
        return conclude(sides, self._took_turns, notes, self._is_apart, found.outputs)

    def _publish(self) -> None:
        self._context.publish(self._conclude())

    def _is_undecided(self) -> bool:
        """Tells whether there is a gate that cannot decide yet, and time to measure on."""
        percent = self._spec.fail_slower
        if percent is None or self._spec.seconds is not None:
            return False
        return any(each.straddles(percent) for each in self._conclude().comparisons)

    def _measure_at_like_sizes(self) -> None:
        """Starts over whenever a side is given other inputs, which happens once to each at most."""
        while True:
            with contextlib.suppress(_Resized):
                return self._measure()
            self._took_turns = self._is_apart = False
            self._notes, self._times, self._busy_ms = list(self._spec.notes), {}, {}
            self._results = {i: side for i, side in self._results.items() if i not in self._live}
            self._examination = Examination(self._live.values())

    def _measure(self) -> None:
        if not (self._spec.take_turns and len(self._live) > 1):
            try:
                return self._interleave()
            except (Failure, MemoryError) as error:
                if not (ran_out_of_memory(error) and len(self._live) > 1):
                    raise
            self._notes.append("The models do not fit in memory together.")
        self._took_turns, self._is_apart, self._times = True, False, {}
        return self._take_turns(USUAL_S / len(self._live))

    def _interleave(self) -> None:
        try:
            return self._share_this_process()
        except _CannotShare as reason:
            self._notes.append(f"{reason}, so each side was measured in two processes of its own.")
        self._is_apart, self._times = True, {}
        for _ in range(2):
            give_back_memory()
            with self._in_own_processes(list(self._live)) as sides:
                self._play(sides, self._spec.seconds and self._spec.seconds / 2)
                self._examine(sides)
        return None

    def _share_this_process(self) -> None:
        if any(names_line(spec.request.source) for spec in self._live.values()):
            raise _CannotShare("A script needs a whole process")
        # All or none get a thread, so that they stay alike in everything else.
        own_threads = len({bool(spec.settings.cudnn_benchmark) for spec in self._live.values()}) > 1
        sides: dict[int, LoadedSide] = {}
        with contextlib.ExitStack() as stack:
            for index, spec in self._live.items():
                check_free_ram(sides.values())
                sides[index] = side = LoadedSide(spec, self._context, own_threads)
                stack.callback(side.close)
                if index == min(self._live):
                    self._context.describe(side.conditions, self._environment)
                if len(self._live) > 1 and (patched := find_patch(side.isolation.modules)):
                    raise _CannotShare(f"{spec.label} changes {patched}")
            self._play(self._warmed_up(dict(sides)), self._spec.seconds)
            # Whether a side's memory is faulted in at each call depends on its whole process.
            if any(self._results[index].paging for index in self._live):
                self._publish()
                raise _CannotShare("Page faults were seen")
            self._examine(dict(sides))

    def _take_turns(self, visit_s: float) -> None:
        """Visits the sides there and back, so that a steady drift falls on all alike."""
        visits = [*self._live, *reversed(self._live)]
        if self._spec.seconds:
            visit_s = self._spec.seconds / len(visits)
        for index in visits:
            give_back_memory()
            with self._in_own_processes([index]) as sides:
                self._play(sides, visit_s)
                self._examine(sides)
            if self._times.keys() == self._live.keys():
                self._publish()

    @contextlib.contextmanager
    def _in_own_processes(self, indices: Sequence[int]) -> Iterator[Sides]:
        sides: Sides = {}
        with contextlib.ExitStack() as stack:
            for index in indices:
                sides[index] = SideProcess(self._live[index], self._context, self._context.progress)
                stack.callback(sides[index].close)
            yield self._warmed_up(sides)

    def _warmed_up(self, sides: Sides) -> Sides:
        for index, side in sides.items():
            side.warm_up()
            if index == min(self._live):
                self._context.describe(side.conditions, self._environment)
            if self._has_side_apart or self._took_turns or self._is_apart:
                self._busy_ms[index] = side.busy_ms()  # The allowance rests on it.
            self._conditions[index] = side.conditions
        self._size_graphs()
        return sides

    def _size_graphs(self) -> None:
        known, before = dict(sorted(self._conditions.items())), dict(self._live)
        for index in before.keys() & known.keys():
            if spec := sized_like_torch(before[index], known[index], known.values()):
                self._live[index] = spec
                name = known[index].model.name
                self._sizing_notes.append(f"{name} was given the input sizes of the torch model.")
        if any(self._live[index] is not spec for index, spec in before.items()):
            raise _Resized

    def _play(self, sides: Sides, seconds: float | None) -> None:
        rounds, earlier = Rounds(list(sides.values())), dict(self._times)
        has_all = sides.keys() == self._live.keys()
        is_paired = has_all and len(sides) > 1 and 0 in sides
        began = published = reported = time.monotonic()
        self._context.progress("Round 1")
        try:
            while True:
                rounds.play()
                now = time.monotonic()
                is_done = is_enough(rounds.medians, now - began, seconds)
                is_due = has_all and (
                    self._context.should_stop or now > published + PUBLISH_EVERY_S
                )
                if is_done or (is_due and len(rounds) >= 2):
                    self._keep_figures(sides, rounds, earlier)
                    may_go_on = is_paired and now - began < LONGEST_S
                    if is_done and not (may_go_on and self._is_undecided()):
                        return self._time_tokens(sides, TOKENS_SHARE * (now - began))
                    self._publish()
                    published = now
                if self._context.should_stop:
                    raise Cancelled
                if now > reported + REPORT_EVERY_S:
                    self._context.progress(f"Round {len(rounds) + 1}")
                    reported = now
        except KeyboardInterrupt:  # Live models are measured on the user's own thread.
            if has_all and len(rounds) >= 2:
                self._keep_figures(sides, rounds, earlier)
                self._publish()
            raise

    def _time_tokens(self, sides: Sides, seconds: float) -> None:
        """Plays further rounds for the tokens, so that no stamp lies in a compared time."""
        order, until = list(sides), time.monotonic() + seconds
        for played in range(MOST_TOKEN_ROUNDS):
            if not order or (played >= FEWEST_TOKEN_ROUNDS and time.monotonic() > until):
                break
            if played == 1:
                self._context.progress("Timing the tokens")
            for index in random.Random().sample(order, len(order)):
                if self._context.should_stop:
                    raise Cancelled
                if tokens := sides[index].token_turn():
                    self._times[index].tokens.append(tokens)
                else:
                    order.remove(index)
        for index in sides:
            generation = summarize_turns(self._times[index].tokens)
            self._results[index] = replace(self._results[index], generation=generation)

    def _examine(self, sides: Sides) -> None:
        """Looks at outputs and precision. No turn is timed in these processes afterwards."""
        if self._results.keys() >= self._live.keys():
            self._publish()
        for index, side in sides.items():
            if self._context.should_stop:
                raise Cancelled
            self._examination.add(index, side, has_others=len(self._live) > 1)

    def _keep_figures(self, sides: Sides, rounds: Rounds, earlier: dict[int, _Times]) -> None:
        for place, (index, side) in enumerate(sides.items()):
            before = earlier.get(index, _Times())
            times = self._times[index] = _Times(
                before.medians + rounds.medians[place],
                before.samples + rounds.samples[place],
                before.usage + rounds.usage[place],
                before.tokens,
            )
            self._results[index] = SideResult(
                side.conditions,
                self._environment,
                latency_ms=statistics.median(times.samples),
                margin=margin_of(centre_of(times.medians)),
                calls=len(times.samples),
                samples_ms=thinned(times.samples),
                rounds_ms=tuple(times.medians),
                busy_ms=self._busy_ms.get(index),
                paging=times.usage.paging,
                generation=summarize_turns(times.tokens),
            )

    def _add_details(self, index: int) -> None:
        """Adds first call, busy time, memory and layers, and keeps those from before a failure.

        The first model in a process pays for loading CUDA and cuDNN, and a profiler slows its
        process for good. In a fresh one each side pays the same, and the rounds are left alone.
        """
        spec, side = self._live[index], self._results[index]

        def report(stage: str) -> None:
            self._context.progress(f"{spec.label}, in a fresh process: {stage}")

        process = SideProcess(replace(spec, label=""), self._context, report)
        try:
            side = replace(side, first_call_ms=process.warm_up())
            # The interval may rest on the busy time that the side already has.
            side = replace(side, busy_ms=self._busy_ms.get(index, process.busy_ms()))
            side = replace(side, peak_bytes=process.ask("memory").peak_bytes)
            side = replace(side, profile=process.ask("profile").profile)
            if side.busy_ms is None and index not in self._busy_ms:  # Its call waits.
                side = replace(side, busy_ms=_profiled_busy_ms(side))
        except Failure as failure:
            self._notes.append(f"{spec.label} lacks some figures. {failure.text}")
        finally:
            process.close()
            self._results[index] = side


def _profiled_busy_ms(side: SideResult) -> float | None:
    """Returns the kernels' time in the side's profile, if that was of a call like all the rest."""
    is_like_the_rest = not side.generation and side.conditions.settings.vary_shapes <= 1
    if side.profile and side.profile.clock == "device" and is_like_the_rest:
        return side.profile.work_ms or None
    return None
