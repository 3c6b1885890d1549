"""Charges each gap on the device to the moment on the host that caused it.

Until the next kernel is launched, the device waits for whatever Python is running. From then on it
waits for that launch, however far ahead the host has got.
"""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from latencygui.probes.layers.arithmetic import NS, to_ms
from latencygui.probes.layers.result import LayersResult


class Charges:
    """Sums amounts that fall on moments of the host, over any stretch of it. Times are in ns."""

    def __init__(self, amounts: Iterable[tuple[int, float]]) -> None:
        ordered = sorted(amounts)
        self._moments = [moment for moment, _ in ordered]
        self._sums = [0.0, *itertools.accumulate(amount for _, amount in ordered)]

    def before(self, moment: int) -> float:
        return self._sums[bisect.bisect_left(self._moments, moment)]

    def within(self, start: int, end: int) -> float:
        return self.before(end) - self.before(start)


class IdleCharges(Charges):
    def __init__(
        self, kernels: Iterable[tuple[int, int, int, int | None]], start: int, end: int
    ) -> None:
        """Takes each kernel's start, end, owner and launch, and the call's start and end."""
        launches, self._starts, self._lengths = [], list[int](), list[int]()
        busy_until = start
        last = (end, end, -1, None)
        for begins, ends, owner, launched in [*sorted(kernels, key=lambda each: each[0]), last]:
            if begins > busy_until:
                waited = begins if launched is None else min(max(launched, busy_until), begins)
                self._starts.append(busy_until)
                self._lengths.append(waited - busy_until)
                if launched is not None and owner >= 0:
                    launches.append((launched, begins - waited))
            busy_until = max(busy_until, ends)
        self._earlier = [0, *itertools.accumulate(self._lengths)]
        super().__init__(launches)

    def before(self, moment: int) -> float:
        if (gap := bisect.bisect_left(self._starts, moment) - 1) < 0:
            return super().before(moment)
        part = min(self._lengths[gap], moment - self._starts[gap])
        return super().before(moment) + self._earlier[gap] + part


def own_idle_ms(
    idle: IdleCharges, frames: Iterable[tuple[int, int, int]], parents: Sequence[int | None]
) -> list[float]:
    """Returns each layer's idle time, less its children's, from the start and end of its calls."""
    own = [0.0] * len(parents)
    for start, end, layer in frames:
        ns = idle.within(start, end)
        own[layer] += ns
        if (parent := parents[layer]) is not None:
            own[parent] -= ns
    return [to_ms(max(0.0, ns)) for ns in own]


def with_idle_charged(call: LayersResult) -> LayersResult:
    """Works the layers' idle times out from the timeline, for a recording that lacks them."""
    timeline = call.timeline
    if not call.on_gpu or timeline.left_out or any(x.idle_ms is not None for x in call.layers):
        return call
    kernels = [(row[0], row[0] + row[1], row[2], row[5]) for row in timeline.kernels]
    idle = IdleCharges(kernels, round(call.head_start_ms / NS), round(call.timeline_ms / NS))
    frames = [(start, start + length, layer) for start, length, layer in timeline.layers]
    own = own_idle_ms(idle, frames, [layer.parent for layer in call.layers])
    pairs = zip(call.layers, own, strict=True)
    return replace(call, layers=tuple(replace(layer, idle_ms=ms) for layer, ms in pairs))
