"""Times several callables in short turns of random order, so that drift falls on all alike."""

import random
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

import torch

from latencygui.records.page_faults import Usage
from latencygui.records.settings import Settings
from latencygui.worker.devices.modes import in_current_modes
from latencygui.worker.timing.call_timer import CallTimer, Hook
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.subject import set_threads

T = TypeVar("T")

TURN_MS = 15.0
MOST_CALLS = 200  # in a turn
SLOW_CALL_MS = 200.0  # another side's traces in the caches are nothing beside such a call


class TakesTurns(Protocol):
    usage: Usage  # of its latest turn

    def turn(self, turn_ms: float = TURN_MS) -> list[float]: ...


class Side:
    """Takes turns with a prepared model, and puts its settings back in force at each."""

    def __init__(self, caller: Caller, own_thread: bool = False) -> None:
        """Takes `own_thread` if sides differ in cudnn.benchmark: cuDNN's plans are per thread."""
        self.caller = caller
        self.device = caller.device
        self.call_ms: float | None = None  # of the latest calls; it sizes the next turn
        self.usage = Usage()  # of the latest calls
        # These run just off the stopwatch.
        self.before_call: Hook | None = None
        self.after_call: Hook | None = None
        self._thread = ThreadPoolExecutor(1) if own_thread else None

    @property
    def settings(self) -> Settings:
        return self.caller.conditions.settings

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()

    def within(self, work: Callable[[], T]) -> T:
        """Runs `work` on this side's thread, under its settings."""
        if self._thread:
            return self._thread.submit(in_current_modes(self._enter_and_run), work).result()
        return self._enter_and_run(work)

    def time_calls(self, count: int) -> list[float]:
        """Returns the times in ms of a series of synchronized calls, from the original inputs."""
        times = self.within(lambda: self._time_calls(count))
        self.call_ms = statistics.median_low(times)
        return times

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        """Times whole cycles of shapes. The first call follows another side's, and is left out."""
        call_ms = self.call_ms or self.time_calls(1)[0]
        shapes = len(self.caller.variants)
        count = min(MOST_CALLS, turn_ms / (call_ms + self.settings.idle_ms))
        # A change of thread count empties oneDNN's caches, which even a slow call feels.
        changes_threads = self.settings.threads not in (None, torch.get_num_threads())
        left_out = int(call_ms < SLOW_CALL_MS or changes_threads)
        return self.time_calls(max(1, round(count / shapes)) * shapes + left_out)[left_out:]

    def _enter_and_run(self, work: Callable[[], T]) -> T:
        self.device.enter()
        torch.backends.cudnn.benchmark = bool(self.settings.cudnn_benchmark)
        set_threads(self.settings.threads or torch.get_num_threads())
        with torch.set_grad_enabled(bool(self.settings.grad)):
            return work()

    def _time_calls(self, count: int) -> list[float]:
        device, timer = self.device, CallTimer(self.caller, follows_settings=True)
        before = device.usage(0)
        times = timer.time_calls(1, self.before_call, after=self.after_call)
        if count > 1:  # the first call finds the heap as another side left it
            before = device.usage(1)
            times += timer.time_calls(count - 1, self.before_call, after=self.after_call)
        device.synchronize()
        self.caller.restore_all_inputs()  # another side may share them
        if before and (after := device.usage(count)):
            self.usage = after - before
        return times


class Rounds:
    def __init__(self, sides: Sequence[TakesTurns], turn_ms: float = TURN_MS) -> None:
        self.sides = list(sides)
        self.medians: list[list[float]] = [[] for _ in sides]  # for each side, one for each round
        self.samples: list[list[float]] = [[] for _ in sides]
        self.usage = [Usage() for _ in sides]
        self._turn_ms = turn_ms
        self._order = random.Random()  # not the shared one, which a model may seed

    def __len__(self) -> int:
        return len(self.medians[0])

    def play(self) -> None:
        """Plays one more round. If a side raises, the round counts for none."""
        order = self._order.sample(range(len(self.sides)), len(self.sides))
        turns = {index: self.sides[index].turn(self._turn_ms) for index in order}
        for index, times in turns.items():
            self.medians[index].append(statistics.median(times))
            self.samples[index] += times
            self.usage[index] += self.sides[index].usage
