"""Gives every microsecond of one traced call to one owner. Pure: it needs only trace events.

The events are those of the profiler's Chrome trace. Times here are whole nanoseconds from the
start of the call.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Event = dict[str, Any]

CALL = "latencygui#call"  # the call and the synchronize after it
WAIT = "latencygui#wait"  # that synchronize
GATE = "latencygui#gate"  # before the call: launches the kernel that holds the device back
LAYER = "latencygui#layer"  # followed by the layer's number
NOBODY = -1
GATE_SLACK = 5_000  # neighbours on one stream can overlap by a few microseconds
HOST_KINDS = ("cpu_op", "user_annotation")
LAUNCH_KINDS = ("cuda_runtime", "cuda_driver")
DEVICE_KINDS = ("kernel", "gpu_memcpy", "gpu_memset")


class Span(NamedTuple):
    start: int
    end: int
    name: str
    owner: int


class Kernel(NamedTuple):
    start: int
    end: int
    name: str
    owner: int
    stream: int
    launched: int | None
    share: float = 0  # of its duration; less than all of it where it overlapped others


@dataclass
class Node:
    """A layer under one caller. A parent always comes before its children."""

    name: str
    parent: int
    calls: int = 0


@dataclass
class Attribution:
    call: Event
    total: int
    returned: int  # when the host began to wait for the device
    nodes: list[Node] = field(default_factory=list)
    frames: list[Span] = field(default_factory=list)  # one for each call of a node
    operators: list[Span] = field(default_factory=list)  # the outermost ones
    kernels: list[Kernel] = field(default_factory=list)
    idle: int = 0
    head_start: int = 0  # until a gate let the device begin; no part of the call's time
    # From each of these moments on, that owner is the innermost on the host.
    moments: list[int] = field(default_factory=lambda: [0])
    owners: list[int] = field(default_factory=lambda: [NOBODY])

    def since_start(self, event: Event) -> tuple[int, int]:
        start = round((event["ts"] - self.call["ts"]) * 1e3)
        return start, start + round(event.get("dur", 0) * 1e3)

    def owner_at(self, moment: int) -> int:
        return self.owners[max(0, bisect.bisect_right(self.moments, moment) - 1)]

    def host_self(self) -> Counter[int]:
        times: Counter[int] = Counter()
        stretches = itertools.pairwise([*self.moments, self.total])
        for owner, (start, end) in zip(self.owners, stretches, strict=True):
            times[owner] += end - start
        return times


def traced_calls(events: Sequence[Event]) -> list[Event]:
    calls = (e for e in events if e.get("name") == CALL and e.get("cat") in HOST_KINDS)
    return sorted(calls, key=lambda event: event["ts"])


def attribute(events: Sequence[Event], call: Event, by_operator: bool = False) -> Attribution:
    total = round(call["dur"] * 1e3)
    result = Attribution(call, total, returned=total)
    _walk_host(result, events, by_operator)
    kernels, opened = _find_kernels(result, events), _gate_end(result, events)
    # A gate does not hold a stream that does not wait for it, and is then simply idle time.
    if kernels and 0 < opened <= kernels[0].start + GATE_SLACK:
        result.head_start = min(opened, kernels[0].start)
    result.kernels, result.idle = share_time(kernels, total, result.head_start)
    return result


def share_time(kernels: Sequence[Kernel], end: int, start: int = 0) -> tuple[list[Kernel], int]:
    """Kernels that run together share the time equally; also returns the sum of the gaps."""
    changes: Counter[int] = Counter({start: 0, end: 0})
    for kernel in kernels:
        changes[kernel.start] += 1
        changes[kernel.end] -= 1
    moments = sorted(changes)
    earned = {moments[0]: 0.0}  # by a kernel that had been running all along
    running = idle = 0
    for before, after in itertools.pairwise(moments):
        running += changes[before]
        earned[after] = earned[before] + ((after - before) / running if running else 0)
        idle += 0 if running else after - before
    return [k._replace(share=earned[k.end] - earned[k.start]) for k in kernels], idle


def _walk_host(result: Attribution, events: Sequence[Event], by_operator: bool) -> None:
    thread = result.call["tid"]
    ranges = [
        (*result.since_start(event), event["name"])
        for event in events
        if event.get("cat") in HOST_KINDS and event["tid"] == thread and event["name"] != CALL
    ]
    ranges = sorted(
        (each for each in ranges if 0 <= each[0] < result.total), key=lambda r: (r[0], -r[1])
    )
    numbers: dict[tuple[int, str], int] = {}
    open_frames = [Span(0, result.total, CALL, NOBODY)]
    operator_end = 0

    def close_frames(until: int) -> None:
        while len(open_frames) > 1 and open_frames[-1].end <= until:
            result.moments.append(open_frames.pop().end)
            result.owners.append(open_frames[-1].owner)

    for start, end, name in ranges:
        close_frames(start)
        owner, end = open_frames[-1].owner, min(end, open_frames[-1].end)
        if name == WAIT:
            result.returned = start
            continue
        is_outermost = start >= operator_end
        if is_outermost if by_operator else name.startswith(LAYER):
            key = (owner, name)
            if key not in numbers:
                numbers[key] = len(result.nodes)
                result.nodes.append(Node(name, owner))
            owner = numbers[key]
            result.nodes[owner].calls += 1
            open_frames.append(Span(start, end, name, owner))
            result.frames.append(open_frames[-1])
            result.moments.append(start)
            result.owners.append(owner)
        # A range with no namespace only wraps operators: a script's forward, a compiled region.
        if is_outermost and "::" in name:
            result.operators.append(Span(start, end, name, owner))
            operator_end = end
    close_frames(result.total)


def _find_kernels(result: Attribution, events: Sequence[Event]) -> list[Kernel]:
    """A kernel belongs to whoever launched it, however much later it ran."""
    launches, threads = {}, {result.call["tid"]}
    for event in events:
        if event.get("cat") in LAUNCH_KINDS:
            launches[event["args"].get("correlation")] = event
        elif event.get("name", "").startswith("autograd::engine"):
            threads.add(event["tid"])  # it works for the layer that waits for it
    kernels = []
    for event in events:
        if event.get("cat") not in DEVICE_KINDS:
            continue
        start, end = result.since_start(event)
        launch = launches.get(event["args"].get("correlation"))
        launched = result.since_start(launch)[0] if launch else None
        if 0 <= (start if launched is None else launched) < result.total:
            is_ours = launch is not None and launch["tid"] in threads
            owner = result.owner_at(launched or 0) if is_ours else NOBODY
            stream = event["args"].get("stream", 0)
            kernels.append(Kernel(start, end, event["name"], owner, stream, launched))
    return sorted(kernels, key=lambda kernel: kernel.start)


def _gate_end(result: Attribution, events: Sequence[Event]) -> int:
    gates = [
        result.since_start(event)
        for event in events
        if event.get("name") == GATE and event.get("cat") in HOST_KINDS
    ]
    if not (before := [gate for gate in gates if gate[0] < 0]):
        return 0
    start, end = max(before)
    launches = {
        event["args"].get("correlation")
        for event in events
        if event.get("cat") in LAUNCH_KINDS and start <= result.since_start(event)[0] <= end
    }
    kernels = (e for e in events if e.get("cat") == "kernel")
    ends = (result.since_start(e)[1] for e in kernels if e["args"].get("correlation") in launches)
    return max(ends, default=0)


def memory_peak(result: Attribution, events: Sequence[Event], on_gpu: bool) -> tuple[int, int]:
    """The most bytes that the call held at once, and who allocated the last of them."""
    changes = sorted(
        (
            (result.since_start(event)[0], event["args"]["Bytes"])
            for event in events
            if event.get("name") == "[memory]" and bool(event["args"]["Device Type"]) == on_gpu
        ),
        key=lambda change: change[0],
    )
    held, peak, owner = 0, 0, NOBODY
    for moment, size in changes:
        if 0 <= moment <= result.total:
            held += size
            if held > peak:
                peak, owner = held, result.owner_at(moment)
    return peak, owner
