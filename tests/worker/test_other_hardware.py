"""Hardware that is not here, through stand-ins."""

import sys
from types import SimpleNamespace

import fake_mps
import pytest
import torch

import latencygui
from latencygui.engine import machine_watch as machine
from latencygui.records.recording import DeviceInfo

OURS = {1: 90}


@pytest.mark.parametrize("sync", [True, False])
def test_mps_is_waited_for(monkeypatch, sync):
    fake_mps.install(monkeypatch.setattr)
    model, x = fake_mps.Queued(10), torch.ones(1, 4)
    (run,) = latencygui.measure(model, x, device="mps", iterations=40, sync=sync).runs
    assert 9.5 < run["latency_ms"]["median"] < 20
    assert (run["timer_ms"] > 9.5) == sync


def look_at_gpu(monkeypatch, shares, drawing=(), lacks=""):
    """`shares` has each process's smUtil, and `lacks` names a call that the driver refuses."""

    def refuse(*_):
        raise LookupError

    nvml = SimpleNamespace(
        NVMLError=LookupError,
        NVML_CLOCK_SM=1,
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID=lambda uuid: uuid,
        nvmlDeviceGetClockInfo=lambda *_: 1400,
        nvmlDeviceGetMaxClockInfo=lambda *_: 1980,
        nvmlDeviceGetCurrentClocksEventReasons=lambda _: 0x40,
        nvmlDeviceGetGraphicsRunningProcesses=lambda _: [SimpleNamespace(pid=p) for p in drawing],
        nvmlDeviceGetProcessUtilization=lambda *_: [
            SimpleNamespace(pid=pid, smUtil=share) for pid, share in shares.items()
        ],
    )
    setattr(nvml, lacks, refuse)
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(machine, "LOOK_EVERY_S", 0)
    watch = machine.MachineWatch(DeviceInfo("cuda:0", "a card", uuid="GPU-1"), 1)
    watch.look()
    return watch.seen


@pytest.mark.parametrize(
    ("others", "drawing", "shared"),
    [
        ({2: 8}, [], 1),
        ({2: 8}, [2], 0),  # the desktop, which draws our own plot
        ({2: 60}, [2], 1),  # a game
        ({2: 1_431_655_765}, [], 0),  # a sample that the driver left unfilled
    ],
)
def test_only_a_process_that_competes_shares_the_gpu(monkeypatch, others, drawing, shared):
    seen = look_at_gpu(monkeypatch, OURS | others, drawing)
    assert (seen.shared, seen.throttle_reason) == (shared, "it is too hot")


@pytest.mark.parametrize("call", ["CurrentClocksEventReasons", "GraphicsRunningProcesses"])
def test_a_driver_that_lacks_one_call_still_answers_the_others(monkeypatch, call):
    seen = look_at_gpu(monkeypatch, OURS | {2: 8}, lacks=f"nvmlDeviceGet{call}")
    assert (seen.looks, seen.clock_mhz, seen.shared) == (1, 1400, 1)
