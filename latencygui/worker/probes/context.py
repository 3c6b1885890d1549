"""What a probe in a throwaway worker is given. Imports no torch until a model is asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from latencygui.records import ring as slots
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Environment
from latencygui.records.ring import Ring
from latencygui.records.settings import Settings
from latencygui.records.wire import Message

if TYPE_CHECKING:
    from latencygui.worker.devices.base import Device
    from latencygui.worker.models import Prepared


@dataclass
class ProbeContext:
    request: ModelRequest | None
    settings: Settings
    options: dict[str, Any]
    _ring: Ring
    send: Callable[[Message], None]
    commands: Iterator[Message]  # further ones, for a probe that runs as another's `Child`

    def progress(self, text: str) -> None:
        """Also restarts the clock of --timeout."""
        self.send({"type": "stage", "text": text})

    def publish(self, data: dict[str, Any]) -> None:
        """A result so far, which is kept if the worker is stopped or dies."""
        self.send({"type": "partial", "data": data})

    @property
    def should_stop(self) -> bool:
        """After Cancel there are a few seconds to return before the worker is killed."""
        return self._ring.counters[slots.REQUEST] == slots.STOP

    def conclude(self, data: dict[str, Any], failure: Failure | None = None) -> None:
        """The last word of a probe that cannot return, such as one that ends on another thread."""
        self.send({"type": "partial" if failure else "result", "data": data})
        if failure:
            self.send({"type": "failed", "failure": failure.to_plain()})

    def describe(
        self, conditions: Conditions | None = None, environment: Environment | None = None
    ) -> None:
        """Imports torch, unless `environment` is given."""
        if environment is None:
            from latencygui.worker.probes.preparation import describe_environment

            environment = describe_environment()
        self.send(
            {
                "type": "described",
                "environment": to_plain(environment),
                "conditions": conditions and to_plain(conditions),
            }
        )

    def load(self) -> tuple[Device, Prepared, Conditions]:
        """The model on its device, with no speed-up and not yet called, and this thread set up."""
        self.progress("Importing torch")
        import torch

        from latencygui.worker import models
        from latencygui.worker.devices import open_device
        from latencygui.worker.probes.preparation import prepare, wanted_device

        assert self.request is not None
        model = models.load(self.request, self.progress)
        device = open_device(wanted_device(model, self.settings))
        device.enter()
        torch.backends.cudnn.benchmark = self.settings.cudnn_benchmark
        settings = dataclasses.replace(self.settings, speedups=())
        conditions, prepared = prepare(model, device, settings, torch.get_num_threads())
        torch.set_grad_enabled(self.settings.grad)
        self.describe(conditions)
        return device, prepared, conditions
