"""A model that logs each timed call, with what it can see of the settings.

It learns of the loop's lines by wrapping them in its own process, so its log owes nothing to the
ring, the messages or the engine. Its number of parameters is the number of its log.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchmarks.stressing.call_log import HELPER_PID, LINES, TURNS_ENDED, CallLog
from latencygui.worker.devices.cpu_queue import CpuQueue, Stamp
from latencygui.worker.loop import timed_loop
from latencygui.worker.loop.run_observer import RunObserver


class Subject(nn.Module):
    def __init__(self, kind: int) -> None:
        super().__init__()
        folder = Path(os.environ["STRESS_LOGS"])
        number = len(list(folder.glob("*.calls"))) + 1
        self.log = CallLog(folder / f"{number}.calls", create=True)
        # As a data loader does. It must end with the worker.
        helper = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(900)"])
        self.log.header[HELPER_PID] = helper.pid
        self.number = nn.Parameter(torch.ones(number))
        self.register_buffer("kernel", torch.ones(4, 3, 3, 3))
        self.kind, self.turn, self.is_timed = kind, -1, False
        self.lines = dict.fromkeys(LINES, 0)
        self._watch_the_loop()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        enter_ns = time.perf_counter_ns()
        time.sleep(random.uniform(0.0002, 0.002))  # a signature, by which its sample is known
        output = nn.functional.conv2d(x, self.get_buffer("kernel")) * self.number[0]
        if self.is_timed:
            self.log.add(
                *(self.turn, enter_ns, time.perf_counter_ns()),
                *(torch.is_grad_enabled(), torch.get_num_threads(), len(x), 8 * x.element_size()),
                *(torch.backends.cudnn.benchmark, self.kind, *self.lines.values()),
            )
        return output

    def _watch_the_loop(self) -> None:
        run, look = timed_loop.TimedLoop.run, RunObserver.look

        def take_turn(loop: timed_loop.TimedLoop) -> tuple[str, float]:
            self.turn, self.is_timed = self.turn + 1, True
            result = run(loop)
            self.is_timed, self.log.header[TURNS_ENDED] = False, self.turn + 1
            return result

        def look_untimed(observer: RunObserver, *arguments: Any) -> None:
            self.is_timed = False  # the separate pass calls the model too
            look(observer, *arguments)
            self.is_timed = True

        timed_loop.TimedLoop.run = take_turn  # type: ignore[method-assign, assignment]
        RunObserver.look = look_untimed  # type: ignore[method-assign, assignment]
        self._count(timed_loop, "read_value", "read_output")
        for owner in (CpuQueue, torch.cuda):
            self._count(owner, "synchronize", "synchronize")
        self._count(CpuQueue, "empty_cache", "empty_cache")
        self._count(torch.cuda, "empty_cache", "empty_cache", depth=2)
        self._count(Stamp, "record", "cuda_events")
        self._count(torch.cuda.Event, "record", "cuda_events")

    def _count(self, owner: Any, name: str, line: str, depth: int = 1) -> None:
        real: Callable[..., Any] = getattr(owner, name)

        def note() -> None:
            self.lines[line] += 1

        def counted(*args: Any, **kwargs: Any) -> Any:
            result = real(*args, **kwargs)
            if sys._getframe(depth).f_code.co_name == "_iterate":
                if owner is Stamp:  # in the queue's order, as the calls are
                    args[0]._device.submit(note)
                else:
                    note()
            return result

        setattr(owner, name, counted)


def subject(kind: int) -> tuple[nn.Module, torch.Tensor]:
    return Subject(kind), torch.ones(1, 3, 16, 16)
