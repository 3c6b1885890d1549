"""Stops all that a script has going, without running any more of its code."""

import concurrent.futures.thread
import contextlib
import ctypes
import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
import traceback
from types import FrameType
from typing import Any, NoReturn

import torch
from torch.utils import _python_dispatch

LOOK_EVERY_S = 0.03
LONGEST_WAIT_S = 5.0
_HOLD_LOCKS = ("importlib._bootstrap", "logging")  # which we may need after them
_sleep = time.sleep


def stand_still() -> NoReturn:
    while True:
        with contextlib.suppress(BaseException):  # A signal's handler may raise.
            _sleep(3600)


class _StandStill(BaseException):
    """Stops the thread that raises it. Python makes the instance before it runs any handler."""

    def __init__(self) -> None:
        stand_still()


def stop_script() -> list[str]:
    """Stops its timers, threads, processes and profilers. Returns notes on what that changes."""
    _forget_signals()
    is_quiet = _stop_threads()
    _kill_children()
    # A script whose main thread has ended leaves these set, and no pool would take work from us.
    threading._SHUTTING_DOWN = concurrent.futures.thread._shutdown = False  # type: ignore[attr-defined]
    notes = []
    if removed := _remove_observers():
        notes.append(f"The script's {' and '.join(removed)} had no part in this measurement.")
    if not is_quiet:
        notes.append("Native code that the script started was still busy, and may slow the calls.")
    return notes


def _forget_signals() -> None:
    if sys.platform != "win32":
        for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
            signal.setitimer(timer, 0)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # A DataLoader's would report its workers' end.
            with contextlib.suppress(ValueError):  # On another thread; the main one is stopped.
                signal.signal(number, signal.SIG_DFL)


def _stop_threads() -> bool:
    """Stops each other thread at its next line of Python. Returns whether all then went quiet."""
    stopped, deadline = {threading.get_ident()}, time.monotonic() + LONGEST_WAIT_S
    while True:
        is_late = time.monotonic() > deadline
        frames = sys._current_frames().items()
        busy = {
            key: frame for key, frame in frames if key not in stopped and not _serves(key, frame)
        }
        for key, frame in busy.items():
            names = (each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame))
            if is_late or not any(name in _HOLD_LOCKS for name in names):
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(key), ctypes.py_object(_StandStill))
                stopped.add(key)
        used_s = time.process_time()
        _sleep(LOOK_EVERY_S)
        is_quiet = time.process_time() - used_s < LOOK_EVERY_S / 10
        if is_late or (is_quiet and not busy):
            return is_quiet


def _serves(thread_id: int, frame: FrameType) -> bool:
    """Tells whether a thread waits for work with no time limit. The model may be what gives it."""
    if thread_id == threading.main_thread().ident:
        return False
    where = [
        (f.f_globals.get("__name__"), f.f_code.co_name) for f, _ in traceback.walk_stack(frame)
    ]
    if where[:2] == [("threading", "wait"), ("queue", "get")]:
        return frame.f_locals.get("timeout") is None
    return where[0] == ("concurrent.futures.thread", "_worker")


def _kill_children() -> None:
    started: list[Any] = [each for each in gc.get_objects() if type(each) is subprocess.Popen]
    for child in multiprocessing.active_children() + started:
        with contextlib.suppress(OSError, AttributeError):  # It may never have started.
            child.kill()


def _remove_observers() -> list[str]:
    """Removes what watches every call in this thread or process, and names what there was."""
    found = []
    if sys.getprofile() or sys.gettrace() or _monitors() or torch.autograd._profiler_enabled():
        found.append("profiler")
    sys.setprofile(None)
    sys.settrace(None)
    for tool in _monitors():
        sys.monitoring.set_events(tool, 0)  # type: ignore[attr-defined]
    if torch.autograd._profiler_enabled():
        torch.autograd._disable_profiler()
        torch.autograd.profiler._run_on_profiler_stop()
    if torch._C._len_torch_dispatch_stack():
        found.append("dispatch modes")
    while mode := _python_dispatch._get_current_dispatch_mode():
        _python_dispatch.TorchDispatchMode.__exit__(mode, None, None, None)
    hooks = torch.nn.modules.module
    if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
        found.append("hooks on all modules")
    hooks._global_forward_hooks.clear()
    hooks._global_forward_pre_hooks.clear()
    return found


def _monitors() -> list[int]:
    """Lists the tools that watch through `sys.monitoring`, as cProfile does from Python 3.12."""
    monitoring = getattr(sys, "monitoring", None)
    return [
        t for t in range(6) if monitoring and monitoring.get_tool(t) and monitoring.get_events(t)
    ]
