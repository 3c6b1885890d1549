"""Gives every microsecond of one traced call to one owner, from the profiler's events alone.

Except in an `Event`, times here are whole nanoseconds from the start of the call.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from latencygui.probes.layers.arithmetic import with_descendants
from latencygui.probes.layers.result import PhaseId
from latencygui.records.plain import Json

CALL = "latencygui#call"  # the call and the synchronize after it
WAIT = "latencygui#wait"  # that synchronize
GATE = "latencygui#gate"  # before the call: launches the kernel that holds the device back
LAYER = "latencygui#layer"  # followed by the layer's number
ROOT = f"{LAYER}0"  # In a request, its phases take this layer's place.
LINE = "latencygui#line"  # followed by the number of a line of source
TOKEN = "latencygui#token"  # where a request has made one
_PHASE = "latencygui#phase"  # followed by its ID; no trace has these
NOBODY = -1
GATE_SLACK = 5_000  # Neighbours on one stream can overlap by a few microseconds.
HOST_KINDS = ("cpu_op", "user_annotation")
LAUNCH_KINDS = ("cuda_runtime", "cuda_driver")
DEVICE_KINDS = ("kernel", "gpu_memcpy", "gpu_memset")

_Range = tuple[int, int, str]  # start, end and name


class Event(NamedTuple):
    kind: str | None
    name: str
    thread: int | None
    start_us: float
    length_us: float
    args: Json  # as the profiler wrote them; each kind has its own keys

    @property
    def correlation(self) -> int | None:
        """Returns the number that joins a kernel to its launch."""
        return self.args.get("correlation")


class Span(NamedTuple):
    start: int
    end: int
    name: str
    owner: int  # an index into the nodes, or NOBODY


class PhaseSpan(NamedTuple):
    id: PhaseId
    start: int
    end: int
    tokens: int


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
    """Stands for a layer under one caller. A parent always comes before its children."""

    name: str
    parent: int
    calls: int = 0
    phase: str = ""  # of a request, whose top nodes are the phases themselves

    @property
    def is_phase(self) -> bool:
        return bool(self.phase) and self.parent == NOBODY

    @property
    def label(self) -> str:
        """Returns the name of its layer's marks."""
        return ROOT if self.is_phase else self.name


def read_events(chrome_events: Iterable[Json]) -> list[Event]:
    """Converts the events of the profiler's Chrome trace, in which any key may be missing."""
    return [
        Event(
            e.get("cat"),
            e.get("name", ""),
            e.get("tid"),
            e.get("ts", 0),
            e.get("dur", 0),
            e.get("args", {}),
        )
        for e in chrome_events
    ]


def traced_calls(events: Sequence[Event]) -> list[Event]:
    calls = (event for event in events if event.name == CALL and event.kind in HOST_KINDS)
    return sorted(calls, key=lambda event: event.start_us)


class Attribution:
    """Finds the layers of one call, and the host time, kernels and memory that each one owns."""

    def __init__(self, events: Sequence[Event], call: Event, by_operator: bool = False) -> None:
        self.events, self.call = events, call
        self.total = round(call.length_us * 1e3)
        self.returned = self.total  # when the host began to wait for the device
        self.nodes: list[Node] = []
        self.frames: list[Span] = []  # one for each call of a node
        self.operators: list[Span] = []  # the outermost ones
        self.labels: list[Span] = []  # the user's own
        self.phases: list[PhaseSpan] = []  # on the host
        # From each of these moments on, that owner is the innermost on the host.
        self._moments, self._owners = [0], [NOBODY]
        self._walk_host(by_operator)
        kernels, opened = self._find_kernels(), self._gate_end()
        self.head_start = 0  # until a gate let the device begin; no part of the call's time
        # A gate does not hold a stream that does not wait for it, and is then simply idle time.
        if kernels and 0 < opened <= kernels[0].start + GATE_SLACK:
            self.head_start = min(opened, kernels[0].start)
        self.kernels, self.idle = share_time(kernels, self.total, self.head_start)

    def start_and_end(self, event: Event) -> tuple[int, int]:
        start = round((event.start_us - self.call.start_us) * 1e3)
        return start, start + round(event.length_us * 1e3)

    def owner_at(self, moment: int) -> int:
        return self._owners[max(0, bisect.bisect_right(self._moments, moment) - 1)]

    def host_self_times(self) -> Counter[int]:
        times: Counter[int] = Counter()
        stretches = itertools.pairwise([*self._moments, self.total])
        for owner, (start, end) in zip(self._owners, stretches, strict=True):
            times[owner] += end - start
        return times

    @property
    def parents(self) -> list[int | None]:
        return [None if node.parent == NOBODY else node.parent for node in self.nodes]

    def with_descendants(self, values: Iterable[float]) -> list[float]:
        return with_descendants(values, self.parents)

    def memory_peak(self, on_gpu: bool) -> tuple[int, int]:
        """Returns the most bytes that the call held at once, and who allocated the last of them."""
        changes = [
            (self.start_and_end(event)[0], event.args["Bytes"])
            for event in self.events
            if event.name == "[memory]" and bool(event.args["Device Type"]) == on_gpu
        ]
        held, peak, owner = 0, 0, NOBODY
        for moment, size in sorted(changes, key=lambda change: change[0]):
            if 0 <= moment <= self.total:
                held += size
                if held > peak:
                    peak, owner = held, self.owner_at(moment)
        return peak, owner

    def _walk_host(self, by_operator: bool) -> None:
        ranges = [
            (*self.start_and_end(event), event.name)
            for event in self.events
            if event.kind in HOST_KINDS and event.thread == self.call.thread and event.name != CALL
        ]
        ranges = sorted((each for each in ranges if 0 <= each[0] < self.total), key=_outer_first)
        labels = {e.name for e in self.events if e.kind == "user_annotation"}
        labels = {name for name in labels if not name.startswith("latencygui#")}
        self.labels = [Span(*each, NOBODY) for each in ranges if each[2] in labels]
        ranges = [each for each in ranges if not each[2].startswith(LINE)]
        if tokens := [start for start, _, name in ranges if name == TOKEN]:
            waits = [start for start, _, name in ranges if name == WAIT]
            self.returned = min(waits, default=self.total)
            self.phases = _phases(tokens, self.returned)
            ranges = _within_phases(ranges, self.phases)
        numbers: dict[tuple[int, str], int] = {}
        open_frames = [Span(0, self.total, CALL, NOBODY)]
        operator_end = 0

        def close_frames(until: int) -> None:
            while len(open_frames) > 1 and open_frames[-1].end <= until:
                self._moments.append(open_frames.pop().end)
                self._owners.append(open_frames[-1].owner)

        for start, end, name in ranges:
            close_frames(start)
            owner, end = open_frames[-1].owner, min(end, open_frames[-1].end)
            if name == WAIT:
                self.returned = start
                continue
            is_outermost = start >= operator_end
            is_layer = is_outermost if by_operator else name.startswith(LAYER)
            if is_layer or name.startswith(_PHASE):
                key = (owner, name)
                if key not in numbers:
                    numbers[key] = len(self.nodes)
                    self.nodes.append(self._new_node(name, owner))
                owner = numbers[key]
                self.nodes[owner].calls += 1
                open_frames.append(Span(start, end, name, owner))
                self.frames.append(open_frames[-1])
                self._moments.append(start)
                self._owners.append(owner)
            # A range with no namespace only wraps operators: a script's forward, a compiled region.
            if is_outermost and "::" in name:
                self.operators.append(Span(start, end, name, owner))
                operator_end = end
        close_frames(self.total)

    def _new_node(self, name: str, parent: int) -> Node:
        if name.startswith(_PHASE):
            phase = name.removeprefix(_PHASE)
            return Node(phase, parent, phase=phase)
        return Node(name, parent, phase="" if parent == NOBODY else self.nodes[parent].phase)

    def _find_kernels(self) -> list[Kernel]:
        """Gives each kernel to the layer that launched it, however much later it ran."""
        launches = {e.correlation: e for e in self.events if e.kind in LAUNCH_KINDS}
        # Autograd's threads work for the layer that waits for them.
        threads = {e.thread for e in self.events if e.name.startswith("autograd::engine")}
        threads.add(self.call.thread)
        kernels = []
        for event in self.events:
            if event.kind not in DEVICE_KINDS:
                continue
            start, end = self.start_and_end(event)
            launch = launches.get(event.correlation)
            launched = self.start_and_end(launch)[0] if launch else None
            if 0 <= (start if launched is None else launched) < self.total:
                is_ours = launch is not None and launch.thread in threads
                owner = self.owner_at(launched or 0) if is_ours else NOBODY
                stream = event.args.get("stream", 0)
                kernels.append(Kernel(start, end, event.name, owner, stream, launched))
        return sorted(kernels, key=lambda kernel: kernel.start)

    def _gate_end(self) -> int:
        """Returns when the kernel of the last gate before this call ended, or 0 if none did."""
        times, events = self.start_and_end, self.events
        gates = [times(e) for e in events if e.name == GATE and e.kind in HOST_KINDS]
        if not (before := [gate for gate in gates if gate[0] < 0]):
            return 0
        start, end = max(before)
        launches = (e for e in events if e.kind in LAUNCH_KINDS and start <= times(e)[0] <= end)
        launched = {launch.correlation for launch in launches}
        kernels = (e for e in events if e.kind == "kernel" and e.correlation in launched)
        return max((times(kernel)[1] for kernel in kernels), default=0)


def _outer_first(marked: _Range) -> tuple[int, int]:
    return marked[0], -marked[1]


def _phases(tokens: Sequence[int], total: int) -> list[PhaseSpan]:
    first, last = tokens[0], tokens[-1]
    decoding = [PhaseSpan("decoding", first, last, len(tokens) - 1)] if last > first else []
    return [PhaseSpan("prefill", 0, first, 1), *decoding, PhaseSpan("afterwards", last, total, 0)]


def _within_phases(ranges: Sequence[_Range], phases: Sequence[PhaseSpan]) -> list[_Range]:
    """Puts a range around each phase, and cuts those that reach from one into the next."""
    pieces = []
    for phase in phases:
        pieces.append((phase.start, phase.end, f"{_PHASE}{phase.id}"))
        for start, end, name in ranges:
            is_inside = phase.start <= start < phase.end or start < phase.start < end
            if is_inside and name not in (TOKEN, ROOT):
                pieces.append((max(start, phase.start), min(end, phase.end), name))
    return sorted(pieces, key=_outer_first)


def share_time(kernels: Sequence[Kernel], end: int, start: int = 0) -> tuple[list[Kernel], int]:
    """Splits time equally among kernels that run together. Also returns the sum of the gaps."""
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
