"""Times synchronized calls, for everything outside the live loop."""

import time
from collections.abc import Callable
from typing import Any

from latencygui.worker.timing.caller import Caller, Variant
from latencygui.worker.timing.outputs import as_next_input, fed_back


class CallTimer:
    """Times one series of calls, which starts from the original inputs and cycles their shapes.

    As with `y = model(x)` in the live loop, each call frees the output before it, on the clock.
    """

    def __init__(self, caller: Caller, follows_settings: bool = False) -> None:
        """Begins the series. With `follows_settings`, the idle gap and feedback apply too."""
        caller.begin()
        settings, device = caller.conditions.settings, caller.device
        self._caller = caller
        self._idle_s = settings.idle_ms / 1e3 if follows_settings else 0.0
        self._feed = None
        if follows_settings and settings.feedback:
            self._feed = device.launcher(as_next_input, is_call=False)
        self._variants = list(caller.variants)
        self._index = -1
        self._output: Any = None

    def time_call(self) -> float:
        """Returns the time of the next call in ms."""
        self.next_inputs()
        ms = self.time()
        self.end_call()
        return ms

    def next_inputs(self) -> Variant:
        """Readies the next call. With `time` and `end_call`, it makes up `time_call`."""
        self._index = (self._index + 1) % len(self._variants)
        if self._feed:
            self._caller.restore_inputs()
        else:
            self._caller.restore_all_inputs()
        if self._idle_s:
            time.sleep(self._idle_s)
        self._model = self._caller.device.launcher(self._caller.call)
        self._caller.device.synchronize()
        return self._variants[self._index]

    def time(self, wait: Callable[[], None] | None = None) -> float:
        """Times the call in ms. `wait` stands in for the device's synchronize."""
        model, (args, kwargs) = self._model, self._variants[self._index]
        wait, clock = wait or self._caller.device.synchronize, time.perf_counter_ns
        with self._caller.pulse.step():
            began = clock()
            self._output = model(*args, **kwargs)
            wait()
            ended = clock()
        return max(ended - began, 1) / 1e6

    def end_call(self) -> None:
        self._caller.count_call()
        if self._feed:
            args, kwargs = self._variants[self._index]
            self._variants[self._index] = fed_back(self._feed, self._output, args, kwargs)
