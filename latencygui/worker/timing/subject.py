"""Loads a model and makes it ready to be called, for the live loop and for each probe."""

from __future__ import annotations

import dataclasses
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.model import ModelRequest
from latencygui.records.recording import Conditions, Environment
from latencygui.records.settings import Settings
from latencygui.records.speedups import RECORD_NO_GRADIENTS
from latencygui.records.version import VERSION
from latencygui.worker import runtimes
from latencygui.worker.devices import open_device
from latencygui.worker.devices.base import Device
from latencygui.worker.machine import cpu_name, how_reached, usable_cores
from latencygui.worker.runtimes.torch.inputs.file_versions import version_of_files
from latencygui.worker.runtimes.torch.placement import is_same_device
from latencygui.worker.timing.caller import Caller

_SCRIPT_SWITCHES = {"grad": "gradients", "cudnn_benchmark": "cudnn.benchmark"}


class Subject:
    """Holds a loaded model, and the device that it is on."""

    def __init__(
        self, model: runtimes.Model, pulse: Pulse | None = None, folder: Path | None = None
    ) -> None:
        """Takes the working `folder` from before the model's code ran and could change it."""
        self._folder = model.script.first_folder if model.script else folder or Path.cwd()
        self.model = model
        self._pulse = pulse or Pulse()
        self._device: Device | None = None
        # The model's own file may have set it.
        self._default_threads = model.script.threads if model.script else torch.get_num_threads()

    @classmethod
    def load(cls, request: ModelRequest, progress: Callable[[str], None], pulse: Pulse) -> Subject:
        folder = Path.cwd()
        with pulse.step():
            return cls(runtimes.load(request, progress), pulse, folder)

    def use_device(self, settings: Settings) -> Device:
        """Makes the device that these settings ask for the calling thread's current one."""
        wanted = self._wanted_device(settings)
        if self._device is None or wanted != self._device.info.id:
            device = open_device(wanted)
            self.close()
            self._device = device
        self._device.enter()
        return self._device

    def with_defaults(self, settings: Settings) -> Settings:
        """Sets the switches that were left open: as the model's script has them, or else off."""
        left_open = (key for key in _SCRIPT_SWITCHES if getattr(settings, key) is None)
        values: dict[str, Any] = {key: getattr(self.model.script, key, False) for key in left_open}
        return dataclasses.replace(settings, **values)

    def prepare(self, settings: Settings) -> Caller:
        """Moves the model, makes its inputs and applies its speed-ups. It makes no call."""
        settings, script = self.with_defaults(settings), self.model.script
        if settings.grad and script and script.inference:
            text = "The script calls this model under inference_mode, which records no gradients."
            raise Failure("usage", f"{text} Turn gradients off.")
        if settings.grad and (unfit := RECORD_NO_GRADIENTS.intersection(settings.speedups)):
            cure = "Turn gradients off, or remove that speed-up."
            raise Failure("usage", f"{min(unfit)} records no gradients. {cure}")
        if settings.grad and not self.model.info.shows_its_parts:
            kind = "A compiled package" if self.model.info.is_package else "ONNX Runtime"
            raise Failure("usage", f"{kind} records no gradients. Turn gradients off.")
        model, device = self.model, self.use_device(settings)
        if "cudnn_benchmark" not in device.info.inert:
            torch.backends.cudnn.benchmark = bool(settings.cudnn_benchmark)
        set_threads(settings.threads or device.default_threads(self._default_threads))
        inputs = [self._anchored(text) for text in settings.inputs]
        files = version_of_files(inputs, settings.request)
        with self._pulse.step():
            prepared = model.prepare(
                device.torch_device, settings.dtype, inputs, settings.vary_shapes, settings.request
            )
            prepared = model.sped_up(prepared, device.torch_device, settings.speedups)
        chosen = dataclasses.replace(
            settings,
            device=device.info.id,
            dtype=prepared.workload.dtype,
            threads=torch.get_num_threads(),
            feedback=model.info.feedback if settings.feedback is None else settings.feedback,
        )
        notes = (*model.info.notes, *prepared.notes, *self._departures(chosen, device))
        info = dataclasses.replace(model.info, notes=notes)
        workload = dataclasses.replace(prepared.workload, files_version=files)
        conditions = Conditions(chosen, device.info, info, workload, cores=usable_cores())
        caller = Caller(prepared.call, prepared.variants, device, conditions, self._pulse)
        caller.decode = prepared.decode
        return caller

    def close(self) -> None:
        if self._device:
            self._device.close()

    def _departures(self, chosen: Settings, device: Device) -> list[str]:
        """Returns a note on how this run differs from the script's own call, if it does."""
        if not (script := self.model.script):
            return []
        changes = [
            f"{label} {'on' if getattr(chosen, key) else 'off'}"
            for key, label in _SCRIPT_SWITCHES.items()
            if getattr(chosen, key) != getattr(script, key) and key not in device.info.inert
        ]
        if chosen.threads != script.threads:
            changes.append(f"threads={chosen.threads} for {script.threads}")
        if (home := self.model.home_device) and not is_same_device(home, device.torch_device):
            changes.append(f"{device.info.id} for {home}")
        if chosen.inputs or chosen.vary_shapes > 1:
            changes.append("other inputs")
        return [f"Unlike the script, this has {', '.join(changes)}."] if changes else []

    def _anchored(self, text: str) -> str:
        if (spec := parse_input(text)).path is None or Path.cwd() == self._folder:
            return text
        return str(dataclasses.replace(spec, path=str(self._folder / Path(spec.path).expanduser())))

    def _wanted_device(self, settings: Settings) -> str | None:
        """Returns the device's id, or None for the best real one."""
        if settings.device is not None:
            return settings.device
        if (home := self.model.home_device) is not None:
            return str(home) if home.type in ("cuda", "xpu") else home.type
        return "cpu" if self.model.info.cpu_only else None


def set_threads(count: int) -> None:
    if count != torch.get_num_threads():  # setting it at all turns MKL's dynamic threading off
        torch.set_num_threads(count)


def describe_environment() -> Environment:
    return Environment(
        latencygui=VERSION,
        python=platform.python_version(),
        torch=str(torch.__version__),
        cuda=torch.version.cuda,
        cudnn=torch.backends.cudnn.version() if torch.cuda.is_available() else None,
        platform=platform.platform(),
        cpu=cpu_name(),
        cores=usable_cores(),
        **how_reached(),
    )
