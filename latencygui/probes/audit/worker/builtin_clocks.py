"""Reads the clocks that cannot be replaced, at the script's rewritten calls of them.

They are `datetime`, `clock_gettime`, OpenCV's ticks and meters, and CUDA events.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from types import FrameType
from typing import Any

from latencygui.probes.audit.worker.clocks import Reading, Scale, scale_of
from latencygui.probes.audit.worker.handling import MISS, Call, followed_by
from latencygui.probes.audit.worker.queues import now_ms
from latencygui.probes.audit.worker.readings import Readings
from latencygui.probes.audit.worker.rewriting.name_graph import DATETIME_CLOCKS

EVENTS = Scale("CUDA events", 1.0)
_METER = Scale("TickMeter", 1e3)
_CPU_CLOCK_IDS = {
    getattr(time, f"CLOCK_{name.upper()}_CPUTIME_ID", None): f"{name}_time"
    for name in ("process", "thread")
}
OnPair = Callable[[Reading, Reading, float], object]  # the start, the stop and the reading in ms


class BuiltinClocks:
    def __init__(self, readings: Readings, on_pair: OnPair) -> None:
        self._readings, self._held, self._on_pair = readings, readings.held, on_pair
        self._wall_tick_ms = scale_of("time").tick_ms

    def bind(self, call: Call, frame: FrameType) -> Any:
        """Returns the call in a form that we see the result of, if it concerns a clock."""
        function, cv2 = call.func, sys.modules.get("cv2")
        if function is int or function is round:
            return self._bind_rounding(call)
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        if name in DATETIME_CLOCKS and isinstance(owner, type) and issubclass(owner, datetime):
            scale = Scale(f"datetime.{'utcnow' if name == 'utcnow' else 'now'}", 1e3)
            return self._bind_clock(call, frame, scale._replace(tick_ms=self._wall_tick_ms))
        if name == "timestamp" and (reading := self._held.find(owner)):
            return followed_by(call, lambda seconds: self._keep_as(seconds, reading))
        if owner is time and name.startswith("clock_gettime") and call.args:
            family = _CPU_CLOCK_IDS.get(call.args[0], f"clock_gettime({call.args[0]})")
            return self._bind_clock(call, frame, Scale(family, 1e-6 if "_ns" in name else 1e3))
        if cv2 and function is getattr(cv2, "getTickCount", None):
            return self._bind_clock(call, frame, Scale(name, 1e3 / cv2.getTickFrequency()))
        if name in ("start", "stop") and isinstance(owner, getattr(cv2, "TickMeter", ())):
            return self._bind_meter(call, frame, owner, is_stop=name == "stop")
        if name in ("record", "record_event", "elapsed_time") and self._readings.queues.torch:
            return self._bind_event(call, frame, name, owner)
        return MISS

    def _around(
        self,
        call: Call,
        frame: FrameType,
        scale: Scale,
        keep: Callable[[Any, Reading], object],
        is_stop: bool | None = None,
        stream: Any = None,
    ) -> Any:
        """Takes a reading before a start's call or after a stop's, and gives `keep` both."""
        began_ms, readings = now_ms(), self._readings
        if not (stack := readings.call_sites.stack(frame)):
            return MISS
        is_stop = stack[0].is_stop if is_stop is None else is_stop
        early = None if is_stop else readings.take(scale, stack, began_ms, False)

        def after(result: Any) -> None:
            if reading := readings.take(scale, stack, now_ms(), True, stream) if is_stop else early:
                reading.stream = stream
                keep(result, reading)

        return followed_by(call, after)

    def _bind_clock(self, call: Call, frame: FrameType, scale: Scale) -> Any:
        def keep(value: Any, reading: Reading) -> None:
            reading.value = _seconds(value) if isinstance(value, datetime) else value
            self._held.keep(value, reading)

        return self._around(call, frame, scale, keep)

    def _keep_as(self, seconds: float, reading: Reading) -> None:
        """Keeps a datetime's timestamp, which a script may also subtract from `time.time()`."""
        scale = reading.scale
        if scale.family == "datetime.now":  # That of `utcnow` is off by the time zone.
            scale = scale._replace(family="time")
        self._held.keep(seconds, replace(reading, value=seconds, scale=scale))

    def _bind_rounding(self, call: Call) -> Any:
        exact: Any = call.args[0] if call.args else None
        if type(exact) not in (int, float) or not (reading := self._held.find(exact)):
            return MISS
        digits = next(iter((*call.args[1:], *call.keywords.values())), None) or 0
        return followed_by(call, lambda n: self._held.keep(n, rounded(reading, exact, n, digits)))

    def _bind_meter(self, call: Call, frame: FrameType, meter: Any, is_stop: bool) -> Any:
        def keep(_: None, reading: Reading) -> None:
            reading.value = meter.getTimeSec()  # the sum of its intervals so far
            if not is_stop:
                self._held.keep(meter, reading)
            elif (start := self._held.pop(meter)) and reading.value > start.value:
                self._on_pair(start, reading, (reading.value - start.value) * _METER.unit_ms)

        return self._around(call, frame, _METER, keep, is_stop)

    def _bind_event(self, call: Call, frame: FrameType, name: str, owner: Any) -> Any:
        torch = self._readings.queues.torch
        given = next(iter((*call.args, *call.keywords.values())), None)
        if name == "elapsed_time":
            start, stop = self._held.find(owner), self._held.find(given)
            if not (start and stop):
                return MISS
            return followed_by(call, lambda ms: self._on_pair(start, stop, ms))
        event, stream = (owner, given) if name == "record" else (given, owner)
        is_generic = isinstance(event, getattr(torch, "Event", ())) and torch.cuda.is_initialized()
        if not (isinstance(event, torch.cuda.Event) or is_generic):
            return MISS
        stream = torch.cuda.current_stream() if stream is None else stream
        if not hasattr(stream, "stream_id"):  # The script will meet its own error.
            return MISS
        return self._around(
            call, frame, EVENTS, lambda _, reading: self._held.keep(event, reading), stream=stream
        )


def rounded(reading: Reading, exact: float, result: float, digits: int = 0) -> Reading:
    """Returns a reading as it is once `exact`, its value in some unit, has become `result`."""
    if not exact:
        return reading
    scale, per_unit = reading.scale, reading.value / exact
    tick_ms = max(scale.tick_ms, per_unit * scale.unit_ms * 10.0**-digits)
    return replace(reading, value=result * per_unit, scale=scale._replace(tick_ms=tick_ms))


def _seconds(moment: datetime) -> float:
    if moment.tzinfo:
        return datetime.timestamp(moment)
    return datetime.__sub__(moment, datetime(1970, 1, 1)).total_seconds()
