"""Times synchronized calls, for everything outside the live loop."""

import time
from collections.abc import Callable
from typing import Any

from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import as_next_input, fed_back

Hook = Callable[[], object]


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
        self._calls = 0
        self._output: Any = None

    def time_calls(
        self,
        count: int = 1,
        before: Hook | None = None,
        wait: Hook | None = None,
        after: Hook | None = None,
    ) -> list[float]:
        """Returns the times of the next calls in ms.

        `before` and `after` run just off the stopwatch. `wait` stands in for the last synchronize.
        """
        # One flat loop, like the live one: more Python between calls makes a small model slower.
        caller, variants, feed, idle_s = self._caller, self._variants, self._feed, self._idle_s
        device, beat, clock = caller.device, caller.pulse.beat, time.perf_counter_ns
        synchronize = device.synchronize if device.info.queues_work else None
        restore_inputs = caller.restore_inputs if feed else caller.restore_all_inputs
        model, wait, times_ns = device.launcher(caller.call), wait or synchronize, []
        output, self._output = self._output, None
        with caller.pulse.step():
            for call in range(self._calls, self._calls + count):
                args, kwargs = variants[call % len(variants)]
                if caller.changes_inputs and call:
                    restore_inputs()
                if idle_s:
                    beat(is_users_code=False)
                    time.sleep(idle_s)
                beat(True)
                if synchronize:
                    synchronize()
                if before:
                    before()
                began = clock()
                output = model(*args, **kwargs)
                if wait:
                    wait()
                times_ns.append(clock() - began)
                if after:
                    after()
                if caller.count_call():
                    model = device.launcher(caller.call)
                if feed:
                    variants[call % len(variants)] = fed_back(feed, output, args, kwargs)
        self._calls, self._output = self._calls + count, output
        return [max(ns, 1) / 1e6 for ns in times_ns]
