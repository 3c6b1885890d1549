"""Warms each point up, then times them all in interleaved rounds. This is the sweep's child."""

import contextlib
import functools
import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from latencygui.probes.sweep.result import Point, SweepResult
from latencygui.probes.sweep.spec import (
    CHANGE_REQUEST,
    RESIZE_INPUTS,
    VARIABLES,
    SweepSpec,
    Value,
    name_value,
)
from latencygui.probes.sweep.worker.curve import FEWEST_ROUNDS
from latencygui.probes.sweep.worker.input_axes import find_resizings
from latencygui.probes.sweep.worker.memory_limits import forbid_spilling, volunteer_for_oom_killer
from latencygui.probes.sweep.worker.requests import (
    Requests,
    first_settings,
    for_trials,
    prepare_plain,
)
from latencygui.probes.sweep.worker.resizing import Resizing
from latencygui.probes.sweep.worker.supervisor import News, Turn
from latencygui.records.errors import Failure, one_line
from latencygui.records.inputs import parse_input
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles, has_static_cache
from latencygui.stats.probe_tokens import TimedTokens, summarize_turns
from latencygui.text.wording import count, describe_settings
from latencygui.worker.failures import is_our_fault, is_out_of_memory, is_wrong_input
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.footprint import graph_pools, peak_bytes
from latencygui.worker.timing.rounds import SLOW_CALL_MS, TURN_MS, Rounds, Side
from latencygui.worker.timing.token_turns import TokenTurns
from latencygui.worker.tokens.clock import at_each_token

MOST_ROUNDS = 40
WARM_TURN_MS = 40.0


class _DeviceLost(Exception):
    """Ends the child: after a device-side assert, only a new process can use the device."""


class _PointSide(Side):
    """Calls the model at one value. Its inputs exist only during its turn, to leave others room."""

    def __init__(
        self,
        caller: Caller,
        resizing: Resizing | Requests,
        value: Value,
        announce: Callable[..., None],
    ) -> None:
        setting = VARIABLES[resizing.over].setting
        changes: dict[str, Any] = {setting: value} if setting else {}
        super().__init__(caller.with_settings(**changes))
        self.resizing, self.value, self._announce = resizing, value, announce
        self._token_turns = TokenTurns(self)
        self.tokens: TimedTokens | None = None  # of its latest turn

    @contextlib.contextmanager
    def holding_inputs(self) -> Iterator[None]:
        call = self.resizing.inputs(self.value)
        self.caller.use_inputs([(call.args, call.kwargs)])
        del call
        try:
            yield
        finally:
            self.caller.use_inputs([])

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        self._announce(self)
        with self.holding_inputs():
            if self.settings.generate and self.settings.speedups:
                self.within(self._begin_request)
            times, self.tokens = self._token_turns.during(functools.partial(super().turn, turn_ms))
        return times

    def _begin_request(self) -> None:
        """Makes one token off the clock. A faster decoder keeps only a few sizes set up."""
        args, kwargs = self.caller.variants[0]
        with at_each_token(lambda: True):
            self.caller.run(*args, **kwargs)


class Measurement:
    _current: _PointSide  # the one to blame for an error

    def __init__(self, context: ProbeContext, spec: SweepSpec) -> None:
        volunteer_for_oom_killer()
        self._context, self._spec = context, spec
        self._values = list(spec.values)  # those that have not failed
        self._first_pools: dict[tuple[int, int], int] | None = None

        subject = context.load()
        if subject.model.info.is_exported and spec.over in RESIZE_INPUTS:
            raise subject.model.info.needs_open_shapes()
        settings = context.settings = first_settings(subject, context.settings, spec)
        self._caller = context.prepare(
            subject,
            synchronize=True,
            cuda_events=False,
            empty_cache=False,
            read_output=False,
            vary_shapes=0,
            idle_ms=0 if spec.over == "idle-ms" else settings.idle_ms,
        )
        self._device, self._conditions = self._caller.device, self._caller.conditions
        if compiles(self._conditions.settings.speedups):
            compile_each_alone(len(spec.values))
        self._requests: Requests | None = None
        if spec.over in CHANGE_REQUEST:
            self._requests = Requests(subject, settings, self._conditions.workload, spec.over)
            return
        # Trials of shapes are not worth a compilation or a graph.
        plain = prepare_plain(subject, settings).call
        trial = for_trials(plain) if settings.generate else plain
        self._plain_caller = self._caller.with_settings(trial, idle_ms=0, feedback=False)
        self._resizings = find_resizings(
            plain,
            self._plain_caller.with_settings().run,
            Arguments(*self._caller.variants[0]),
            spec.over,
            (0,) if settings.generate and spec.over == "batch" else spec.axes,
            [parse_input(text) for text in settings.inputs],
        )

    def run(self) -> News:
        try:
            resizing = self._requests or self._choose_fills(self._choose_axes())
            changes, item = resizing.describe_changes(), resizing.describe_item()
            outline = SweepResult(
                resizing.over, (), changes=changes, item=item, notes=self._notes()
            )
            self._context.publish(News(outline=outline))
            sides = [_PointSide(self._caller, resizing, v, self._announce) for v in self._values]
            for side in sides:
                if side.value in self._values:
                    self._survives(functools.partial(self._warm_up, side))
            self._play_rounds(sides)
        except _DeviceLost:
            return News(ending="device-lost")
        return News(ending="finished")

    def _choose_axes(self) -> Resizing:
        """Returns the first resizing that the model takes at a value that changes its inputs."""
        if len(self._resizings) == 1:
            return self._resizings[0]
        trials = [(value, resizing) for value in self._values for resizing in self._resizings]
        # An unchanged input proves nothing, and a size of 1 fits anything by broadcasting.
        trials.sort(key=lambda trial: (trial[1].leaves_unchanged(trial[0]), trial[0] == 1))
        fitting = (each for value, each in trials if self._accepts(each.repeating(), value))
        return next(fitting, self._resizings[0])

    def _choose_fills(self, resizing: Resizing) -> Resizing:
        """Keeps the newly drawn values, unless the model refuses them and takes the example's."""
        value = next(filter(resizing.draws_values, self._values), None)
        if value is None or self._accepts(resizing, value):
            return resizing
        return resizing.repeating() if self._accepts(resizing.repeating(), value) else resizing

    def _accepts(self, resizing: Resizing, value: Value) -> bool:
        side = _PointSide(self._plain_caller, resizing, value, self._announce)
        self._announce(side, "Trying the inputs for")
        try:
            with side.holding_inputs():
                side.time_calls(1)
            return True
        except (Exception, SystemExit) as error:
            if is_our_fault(error):
                raise
            if is_out_of_memory(error):
                return True
            if not self._device_works():
                self._drop_current_value(error)
                raise _DeviceLost from None
            return False

    def _warm_up(self, side: _PointSide) -> None:
        self._announce(side, "Warming up")
        forbid_spilling(self._device.torch_device)
        pools = graph_pools()
        if self._spec.over not in RESIZE_INPUTS + CHANGE_REQUEST:  # one shape, and so one graph
            pools = self._first_pools = pools if self._first_pools is None else self._first_pools
        with side.holding_inputs():
            busy = Side(side.caller.with_settings(idle_ms=0))
            busy.caller.on_new_conditions = self._describe_workload
            busy.time_calls(1)
            token_turns, turn = TokenTurns(busy), functools.partial(busy.turn, WARM_TURN_MS)
            for _ in range(3):  # TorchScript and CUDA graphs settle only at a third call
                self._announce(side, "Warming up")
                times, tokens = token_turns.during(turn)
                if times[-1] > SLOW_CALL_MS and not side.settings.speedups:
                    break
            peak = peak_bytes(busy, pools)
        side.call_ms = busy.call_ms
        if side.settings.idle_ms:
            side.turn()
        point = Point(
            side.value,
            latency_ms=side.call_ms,
            items=side.resizing.items(side.value),
            peak_bytes=peak,
            state="measured",
            inputs=side.resizing.describe_inputs(side.value),
            generation=summarize_turns([tokens]),
        )
        self._context.publish(News(point=point))

    def _play_rounds(self, sides: list[_PointSide]) -> None:
        played, deadline = 0, time.monotonic() + self._spec.seconds
        while self._values and (
            played < FEWEST_ROUNDS or (played < MOST_ROUNDS and time.monotonic() < deadline)
        ):
            self._context.progress(f"Round {played + 1}")
            playing = [side for side in sides if side.value in self._values]
            rounds = Rounds(playing)
            if self._survives(rounds.play):
                played += 1
                medians = [median for (median,) in rounds.medians]
                tokens = [side.tokens for side in playing]
                turns = tuple(map(Turn, self._values, medians, rounds.usage, tokens))
                self._context.publish(News(round=turns))

    def _announce(self, side: _PointSide, doing: str = "") -> None:
        self._current = side
        if doing:
            self._context.progress(f"{doing} {name_value(self._spec.over, side.value)}")
        self._context.publish(News(working_on=side.value))

    def _describe_workload(self, of_point: Conditions) -> None:
        self._context.describe(replace(self._conditions, workload=of_point.workload))

    def _survives(self, work: Callable[[], None]) -> bool:
        """Does the work, and drops the value at which the model fails in it."""
        try:
            work()
            return True
        except (Exception, SystemExit) as error:
            if is_our_fault(error):
                raise
            self._drop_current_value(error)
        # Only here is the traceback gone, and with it the failed call's tensors.
        gc.collect()
        if not self._device_works():
            raise _DeviceLost
        return False

    def _drop_current_value(self, error: BaseException) -> None:
        said = error.text if isinstance(error, Failure) else one_line(error)
        value = self._current.value
        inputs = self._current.resizing.describe_inputs(value)
        if is_out_of_memory(error):
            # CUDA's message goes on to list every process and to advise on its allocator.
            said = f"It ran out of memory. {said.partition('. GPU ')[0]}"
            news = News(point=Point(value, state="out-of-memory", error=said, inputs=inputs))
            self._values = [smaller for smaller in self._values if smaller < value]
        else:
            point = Point(value, state="rejected", error=said, inputs=inputs)
            news = News(point=point, is_bad_input=is_wrong_input(error))
            self._values.remove(value)
        self._context.publish(news)

    def _device_works(self) -> bool:
        try:
            self._device.synchronize()
            self._device.empty_cache()
            torch.ones(1, device=self._device.torch_device).item()
        except Exception:
            return False
        return True

    def _notes(self) -> tuple[str, ...]:
        over, settings, cores = self._spec.over, self._conditions.settings, self._conditions.cores
        notes = []
        fixed = replace(settings, generate=0) if over == "generate" else settings
        if (text := describe_settings(replace(self._conditions, settings=fixed))) not in (
            "plain loop",
            "synchronize",
        ):
            notes.append(f"Settings: {text}.")
        if over == "threads" and not self._device.info.kind.startswith("cpu"):
            notes.append("The threads are the CPU's; they do not change the device's own work.")
        if over == "threads" and cores and self._values[-1] > cores:
            notes.append(f"This process may use only {count(cores, 'core')}.")
        if over == "idle-ms" or settings.idle_ms:
            notes.append("The idle gap counts in neither latency nor throughput.")
        if {"cuda-graph", "compile-reduce-overhead"} & set(settings.speedups):
            notes.append("Each point's graph stays in memory, so memory runs out early.")
        if settings.generate and has_static_cache(settings.speedups):
            notes.append("The static cache is kept between calls, and is not in the peak memory.")
        return tuple(notes)
