"""From a loaded model and settings to what any probe calls, and the conditions it reports."""

from __future__ import annotations

import dataclasses
import platform

import torch

from latencygui.records.errors import Failure
from latencygui.records.recording import Conditions, Environment
from latencygui.records.settings import Settings
from latencygui.records.speedups import RECORD_NO_GRADIENTS
from latencygui.records.version import VERSION
from latencygui.worker.devices.base import Device, cpu_name
from latencygui.worker.devices.cores import usable_cores
from latencygui.worker.models import LoadedModel, Prepared


def wanted_device(model: LoadedModel, settings: Settings) -> str | None:
    """None is the best real one."""
    if settings.device is not None:
        return settings.device
    if (home := model.home_device) is not None:
        return str(home) if home.type in ("cuda", "xpu") else home.type
    return "cpu" if model.info.cpu_only else None


def prepare(
    model: LoadedModel, device: Device, settings: Settings, default_threads: int
) -> tuple[Conditions, Prepared]:
    if settings.grad and (unfit := RECORD_NO_GRADIENTS.intersection(settings.speedups)):
        text = f"{min(unfit)} records no gradients. Turn gradients off, or remove that speed-up."
        raise Failure("usage", text)
    set_threads(settings.threads or device.default_threads(default_threads))
    prepared = model.prepare(
        device.torch_device, settings.dtype, settings.inputs, settings.vary_shapes
    )
    prepared = model.sped_up(prepared, device.torch_device, settings.speedups)
    chosen = dataclasses.replace(
        settings,
        device=device.info.id,
        dtype=prepared.workload.dtype,
        threads=torch.get_num_threads(),
        feedback=model.info.feedback if settings.feedback is None else settings.feedback,
    )
    conditions = Conditions(
        chosen, device.info, model.info, prepared.workload, cores=usable_cores()
    )
    return conditions, prepared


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
    )
