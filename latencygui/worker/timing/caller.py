"""Calls a model so that its work is finished, and each call gets the original inputs."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import torch

from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.generation import GeneratedText
from latencygui.records.recording import Conditions
from latencygui.records.speedups import CHANGE_WEIGHTS
from latencygui.worker.devices.base import Device
from latencygui.worker.devices.gpu_use import StrayWork
from latencygui.worker.runtimes.torch.inputs.originals import OriginalInputs

Variant = tuple[tuple[Any, ...], dict[str, Any]]  # a call's args and kwargs, for one input shape

_variables: dict[str, Any] = {"torch": torch}
exec(FINISH_CODE, _variables)
finish: Callable[[Any], Any] = _variables["finish"]


class Caller:
    """Holds a model on its device, with its inputs. The first calls show what later ones need.

    A loop calls `begin`, then `call` for each iteration: after `restore_inputs` while
    `changes_inputs` holds, and followed by `review` whenever the count of calls has doubled.
    For one call, give `run` the args and kwargs of `variants[0]`. To time calls, use `CallTimer`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        variants: list[Variant],
        device: Device,
        conditions: Conditions,
        pulse: Pulse,
    ) -> None:
        self.model = model
        self.device = device
        self.conditions = conditions
        self.pulse = pulse
        self.on_new_conditions: Callable[[Conditions], None] = lambda conditions: None
        self.calls = 0  # that `count_call` was told of
        self.changes_inputs = True  # until the first call has shown otherwise
        self.variants = variants
        self.decode: Callable[[Any], GeneratedText | None] | None = None  # gives an output's text
        self._call: Callable[..., Any] | None = None
        self._originals: OriginalInputs | None = None
        self._stray: StrayWork | None = None
        self._first_restored = int(bool(conditions.settings.feedback))  # the output replaces one

    def with_settings(self, model: Callable[..., Any] | None = None, **changes: Any) -> Caller:
        """Returns another caller of the same inputs, and of the same model unless one is given."""
        self.restore_all_inputs()
        settings = dataclasses.replace(self.conditions.settings, **changes)
        conditions = dataclasses.replace(self.conditions, settings=settings)
        model = self.model if model is None else model
        return Caller(model, self.variants, self.device, conditions, self.pulse)

    def instrumented(self, call: Callable[..., Any]) -> Caller:
        """Returns this caller for `call`, a profiled stand-in to which no timeout applies."""
        other = copy.copy(self)
        other.pulse = Pulse()  # which no watchdog reads
        other.model = call
        other._call = None if self._call is None else call
        other.on_new_conditions = lambda conditions: None
        return other

    def use_inputs(self, variants: list[Variant]) -> None:
        self.variants, self._originals = variants, None
        if self.changes_inputs:  # what it changes in these has to be found again
            self.calls = 0

    @property
    def copied_bytes(self) -> int:
        """Returns the host memory that our copies of the inputs take."""
        return self._originals.copied_bytes if self._originals else 0

    @property
    def call(self) -> Callable[..., Any]:
        """Returns what to time. From the second call on that is the model itself, if it can be."""
        return self._call_first if self._call is None else self._call

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Makes one call that is not timed, with our own inputs as they were at first."""
        self.begin()
        with self.pulse.step():
            output = self.call(*args, **kwargs)
        self.count_call()
        return output

    def begin(self) -> None:
        """Gets ready for a series of calls: remembers the original inputs, or puts them back."""
        if self._originals is None and self.changes_inputs:
            self._originals = OriginalInputs(self.variants)
        if self._call is None:
            self._stray = StrayWork(self.device.torch_device)
        self.restore_all_inputs()

    def restore_inputs(self, may_wait: bool = True) -> None:
        if self._originals:
            self._originals.restore(self._first_restored, may_wait)

    def restore_all_inputs(self) -> None:
        if self._originals:
            self._originals.restore()

    def count_call(self) -> bool:
        """Counts a call, and returns whether that led to a review."""
        self.calls += 1
        if is_due := self.calls.bit_count() == 1:
            self.review(self.calls)
        return is_due

    def review(self, calls: int, may_wait: bool = True) -> None:
        """Looks at what the calls so far have done. Each shape is seen before it comes again."""
        if self._stray:
            self._stray.check()
        workload = self.conditions.workload
        changed = workload.changed_inputs
        if self._originals:
            self._originals.find_changes(calls < 2 * len(self.variants), may_wait)
            changed = self._originals.changed_names(self._first_restored)
            self.changes_inputs = bool(self._originals.changed_names())
        learned = dataclasses.replace(
            workload, changed_inputs=changed, returns_unfinished=self._call is not self.model
        )
        if self._call is not None and learned != workload:
            self.conditions = dataclasses.replace(self.conditions, workload=learned)
            self.on_new_conditions(self.conditions)

    def _call_first(self, *args: Any, **kwargs: Any) -> Any:
        output = self.model(*args, **kwargs)
        if isinstance(output, Awaitable | AsyncIterator) and asyncio._get_running_loop():
            if asyncio.iscoroutine(output):
                output.close()  # or Python warns that it was never awaited
            raise Failure(
                "usage",
                "The model is async, and this thread's event loop is busy with this very call. "
                "Write: await asyncio.to_thread(latencygui.measure, model, inputs)",
            )
        finished = finish(output)
        wrapping = set(self.conditions.settings.speedups) - CHANGE_WEIGHTS
        if finished is not output and wrapping:
            raise Failure(
                "usage",
                f"{min(wrapping)} would end when the call returns, before the work that it defers. "
                "Measure a function that finishes that work, as in list(model(x)).",
            )
        self._call = self.model if finished is output else finishing(self.model)
        return finished


def finishing(model: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(model, assigned=(), updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return finish(model(*args, **kwargs))

    return call
