"""The child of a sweep: warms each point up, then times them all in interleaved rounds."""

import contextlib
import dataclasses
import functools
import gc
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from latencygui.probes.sweep.spec import VARIABLES, name_value
from latencygui.probes.sweep.worker.curve import FEWEST_ROUNDS
from latencygui.probes.sweep.worker.input_axes import ways_to_resize
from latencygui.probes.sweep.worker.resizing import Resizing
from latencygui.probes.sweep.worker.spilling import forbid_spilling
from latencygui.records.errors import Failure, one_line
from latencygui.records.inputs import parse_input
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles
from latencygui.text.wording import count, describe_settings
from latencygui.worker.failures import is_our_fault, is_out_of_memory, is_wrong_input
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.footprint import graph_pools, peak_bytes
from latencygui.worker.timing.rounds import SLOW_CALL_MS, TURN_MS, Rounds, Side

MOST_ROUNDS = 40
WARM_TURN_MS = 40.0


class _DeviceLost(Exception):
    """After a device-side assert, only a new process can use the device."""


class _PointSide(Side):
    """Its inputs exist only during its turn, so they take no memory from another point."""

    value: float
    make_inputs: Callable[[], Arguments]
    announce: Callable[[], None]

    @contextlib.contextmanager
    def holding_inputs(self) -> Iterator[None]:
        call = self.make_inputs()
        self.caller.use_inputs([(call.args, call.kwargs)])
        del call
        try:
            yield
        finally:
            self.caller.use_inputs([])

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        self.announce()
        with self.holding_inputs():
            return super().turn(turn_ms)


class Measurement:
    def __init__(self, context: ProbeContext) -> None:
        _volunteer_for_the_memory_killer()
        self._context = context
        self._over: str = context.options["over"]
        self._values: list[float] = list(context.options["values"])
        self._at = self._values[0]
        self._first_pools: dict[tuple[int, int], int] | None = None

        subject = context.load()
        self._caller = context.prepare(
            subject,
            synchronize=True,
            cuda_events=False,
            empty_cache=False,
            read_output=False,
            vary_shapes=0,
            idle_ms=0 if self._over == "idle-ms" else context.settings.idle_ms,
        )
        self._device, self._conditions = self._caller.device, self._caller.conditions
        self._settings = self._conditions.settings
        if compiles(self._settings.speedups):
            compile_each_alone(len(self._values))
        # Trials of shapes are not worth a compilation or a graph.
        plain = subject.model.prepare(
            self._device.torch_device, context.settings.dtype, context.settings.inputs, 0
        ).call
        self._plain = self._caller.with_settings(plain, idle_ms=0, feedback=False)
        self._ways = ways_to_resize(
            plain,
            self._plain.with_settings().run,
            Arguments(*self._caller.variants[0]),
            self._over,
            context.options["axes"],
            [parse_input(text) for text in context.settings.inputs],
        )

    def run(self) -> dict[str, Any]:
        try:
            way = self._choose_values(self._choose_way())
            about = {"changes": way.changes(), "item": way.item(), "notes": self._notes()}
            self._context.publish({"about": about})
            sides = [self._side(way, value) for value in self._values]
            for side in sides:
                if side.value in self._values:
                    self._guarded(functools.partial(self._warm_up, side, way), way)
            self._play(sides, way)
        except _DeviceLost:
            return {"finished": False}
        return {"finished": True}

    def _choose_way(self) -> Resizing:
        """The first that the model takes, at a value that really changes the inputs."""
        if len(self._ways) == 1:
            return self._ways[0]
        trials = [(value, way) for value in self._values for way in self._ways]
        # An unchanged input proves nothing, and a size of 1 fits anything by broadcasting.
        trials.sort(key=lambda trial: (trial[1].leaves_unchanged(trial[0]), trial[0] == 1))
        fitting = (way for value, way in trials if self._accepts(way.repeating(), value))
        return next(fitting, self._ways[0])

    def _choose_values(self, way: Resizing) -> Resizing:
        """New ones, unless the model refuses them and takes the example's own."""
        value = next(filter(way.draws_values, self._values), None)
        if value is None or self._accepts(way, value):
            return way
        return way.repeating() if self._accepts(way.repeating(), value) else way

    def _accepts(self, way: Resizing, value: float) -> bool:
        self._announce(value, "Trying the inputs for")
        side = self._side(way, value, self._plain)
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
                self._report(error, way)
                raise _DeviceLost from None
            return False

    def _side(self, way: Resizing, value: float, caller: Caller | None = None) -> _PointSide:
        key = VARIABLES[self._over].setting
        changes: dict[str, Any] = {key: value} if key else {}
        side = _PointSide((caller or self._caller).with_settings(**changes))
        side.value = value
        side.make_inputs = lambda: way.inputs(value)
        side.announce = lambda: self._announce(value)
        return side

    def _warm_up(self, side: _PointSide, way: Resizing) -> None:
        self._announce(side.value, "Warming up")
        forbid_spilling(self._device.torch_device)
        pools = graph_pools()
        if VARIABLES[self._over].setting:  # one shape, so all points share the first one's graph
            pools = self._first_pools = pools if self._first_pools is None else self._first_pools
        with side.holding_inputs():
            busy = Side(side.caller.with_settings(idle_ms=0))
            busy.caller.on_new_conditions = self._describe
            busy.time_calls(1)
            for _ in range(3):  # TorchScript and CUDA graphs settle only at a third call
                self._announce(side.value, "Warming up")
                if busy.turn(WARM_TURN_MS)[-1] > SLOW_CALL_MS and not side.settings.speedups:
                    break
            peak = peak_bytes(busy, pools)
        side.call_ms = busy.call_ms
        if side.settings.idle_ms:
            side.turn()
        facts = {"inputs": way.describe(side.value), "items": way.items(side.value)}
        warm = {"value": side.value, "warm_ms": side.call_ms, "peak_bytes": peak, **facts}
        self._context.publish({"warm": warm})

    def _play(self, sides: list[_PointSide], way: Resizing) -> None:
        played, deadline = 0, time.monotonic() + self._context.options["seconds"]
        while self._values and (
            played < FEWEST_ROUNDS or (played < MOST_ROUNDS and time.monotonic() < deadline)
        ):
            self._context.progress(f"Round {played + 1}")
            rounds = Rounds([side for side in sides if side.value in self._values])
            if self._guarded(rounds.play, way):
                played += 1
                medians = [median for (median,) in rounds.medians]
                turns = zip(self._values, medians, map(to_plain, rounds.usage), strict=True)
                self._context.publish({"round": list(turns)})

    def _announce(self, value: float, doing: str = "") -> None:
        """The supervisor must know which value to blame, should this process die."""
        self._at = value
        if doing:
            self._context.progress(f"{doing} {name_value(self._over, value)}")
        self._context.publish({"at": value})

    def _describe(self, point: Conditions) -> None:
        self._context.describe(dataclasses.replace(self._conditions, workload=point.workload))

    def _guarded(self, work: Callable[[], None], way: Resizing) -> bool:
        try:
            work()
            return True
        except (Exception, SystemExit) as error:
            if is_our_fault(error):
                raise
            self._report(error, way)
        # Only here is the traceback gone, and with it the failed call's tensors.
        gc.collect()
        if not self._device_works():
            raise _DeviceLost
        return False

    def _report(self, error: BaseException, way: Resizing) -> None:
        said = error.text if isinstance(error, Failure) else one_line(error)
        lost = {"value": self._at, "inputs": way.describe(self._at)}
        if is_out_of_memory(error):
            # CUDA's message goes on to list every process and to advise on its allocator.
            said = said.partition(". GPU ")[0]
            lost |= {"state": "out-of-memory", "error": f"It ran out of memory. {said}"}
            self._values = [value for value in self._values if value < self._at]
        else:
            lost |= {"state": "rejected", "error": said, "is_bad_input": is_wrong_input(error)}
            self._values.remove(self._at)
        self._context.publish({"lost": lost})

    def _device_works(self) -> bool:
        try:
            self._device.synchronize()
            self._device.empty_cache()
            torch.ones(1, device=self._device.torch_device).item()
        except Exception:
            return False
        return True

    def _notes(self) -> list[str]:
        notes, cores = [], self._conditions.cores
        if (settings := describe_settings(self._conditions)) not in ("plain loop", "synchronize"):
            notes.append(f"Settings: {settings}.")
        if self._over == "threads" and not self._device.info.kind.startswith("cpu"):
            notes.append("The threads are the CPU's; they do not change the device's own work.")
        if self._over == "threads" and cores and self._values[-1] > cores:
            notes.append(f"This process may use only {count(cores, 'core')}.")
        if self._over == "idle-ms" or self._settings.idle_ms:
            notes.append("The idle gap counts in neither latency nor throughput.")
        if {"cuda-graph", "compile-reduce-overhead"} & set(self._settings.speedups):
            notes.append("Each point's graph stays in memory, so memory runs out early.")
        return notes


def _volunteer_for_the_memory_killer() -> None:
    """If a value exhausts the machine, Linux should end this process and none of the user's."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
