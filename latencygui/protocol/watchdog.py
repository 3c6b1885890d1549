"""Notices a worker that hangs. The worker beats a `Pulse`, and a `Watchdog` elsewhere reads it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from latencygui.protocol.ring import PULSE, SETTLED, WRITTEN
from latencygui.records.errors import Failure

OWN_WORK_S = 600.0  # allowed for a step of ours, such as importing torch or reading a trace
_BLAME = "raised_in_users_code"


class Pulse:
    """Says whose code is running, since --timeout and a failure's wording are about the user's."""

    def __init__(self, counters: memoryview | None = None) -> None:
        self._counters = [0] * (PULSE + 1) if counters is None else counters

    def beat(self, is_users_code: bool = False) -> None:
        """Begins a new step, which has the whole time limit."""
        count = self._counters[PULSE] + 1
        self._counters[PULSE] = count + (count % 2 != is_users_code)

    @contextlib.contextmanager
    def step(self, is_users_code: bool = True) -> Iterator[None]:
        before = bool(self._counters[PULSE] % 2)
        self.beat(is_users_code)
        try:
            yield
        except BaseException as error:
            vars(error).setdefault(_BLAME, is_users_code)
            raise
        finally:
            self.beat(before)


def is_from_users_code(error: BaseException) -> bool:
    return bool(vars(error).get(_BLAME))


class Progress(NamedTuple):
    steps: int  # this changes with each step of a worker, and each call of the timed loop
    is_users_code: bool
    delay_s: float = 0.0  # how old this news may be, if it comes over a link
    waits_for: str = ""  # names the step, if there is no worker yet


def read_progress(counters: memoryview) -> Progress:
    pulse = counters[PULSE]
    return Progress(pulse + counters[WRITTEN] + counters[SETTLED], bool(pulse % 2))


class Watchdog:
    def __init__(self, progress: Callable[[], Progress]) -> None:
        self._progress = progress
        self._steps = 0
        self._heard_at = time.monotonic()

    def reset(self) -> None:
        self._heard_at = time.monotonic()

    def silent_s(self) -> float:
        """Returns how long the worker has been in its current step, or in one call of the loop."""
        if (steps := self._progress().steps) != self._steps:
            self._steps = steps
            self.reset()
        return time.monotonic() - self._heard_at

    def check(self, what: str, timeout_s: float, grace_s: float = 0.0) -> None:
        """Raises a Failure about `what` if the current step is past its limit."""
        progress = self._progress()
        limit_s = timeout_s if progress.is_users_code else max(timeout_s, OWN_WORK_S)
        if self.silent_s() > limit_s + grace_s + progress.delay_s:
            what = progress.waits_for or what
            text = f"{what} took over {limit_s:.4g} s. If it is only slow, raise --timeout."
            raise Failure("timeout", text)
