"""Holds the evidence about a run that is not in its samples. It is gathered off the stopwatch."""

import statistics
from dataclasses import dataclass

from latencygui.records.generation import Decoding, FreshLengths, GeneratedText
from latencygui.records.page_faults import Usage


@dataclass(frozen=True)
class SyncSite:
    """Locates a line in the model that makes the host wait for the device."""

    file: str
    line: int
    code: str
    count: int  # per call


@dataclass(frozen=True)
class Tuning:
    """Compares cudnn.benchmark on with off, each on a fresh thread."""

    per_shape_ms: float
    gains_ms: tuple[float, ...]  # per call, in each interleaved round


@dataclass(frozen=True)
class Inspection:
    """Holds what a short separate pass of back-to-back calls found."""

    synchronized_ms: tuple[float, ...]
    event_ms: float | None = None
    busy_ms: float | None = None  # None on a GPU: the gate opened early
    sync_sites: tuple[SyncSite, ...] = ()
    tuning: Tuning | None = None
    is_cut_short: bool = False  # the run's time limit left no room for the busy time

    @property
    def usual_ms(self) -> float:
        return statistics.median(self.synchronized_ms)

    @property
    def events_miss_work(self) -> bool:
        """Tells whether events read too little, as with work on another stream."""
        gap_ms = 0.0 if self.event_ms is None else self.usual_ms - self.event_ms
        return gap_ms > max(0.2, 0.25 * self.usual_ms)


@dataclass(frozen=True)
class Interruption:
    kind: str  # gc, recompile, or a hold that lasted until the run's end
    iteration: int
    ms: float


@dataclass(frozen=True)
class MemoryPoint:
    calls: int
    bytes: int  # tensors on a GPU; otherwise all that the process holds
    usage: Usage | None = None


@dataclass(frozen=True)
class BadValues:
    kind: str  # non-finite, denormal or zero
    where: str  # output or weights
    share: float
    good_calls: int = 0  # the output was still sound after this many calls
    bad_calls: int = 0


@dataclass(frozen=True)
class Padding:
    """Counts what an attention mask shows."""

    positions: int
    tokens: int  # among those positions
    length: int  # of a row
    longest: int  # the most tokens in a row


@dataclass(frozen=True)
class DtypeSpeed:
    """Compares a call's linear and convolution layers in their own dtype with `other`."""

    other: str
    ratio: float  # their time over that in the other dtype
    share: float  # of the call that they take, estimated from those that were replayed


@dataclass(frozen=True)
class Machine:
    """Sums up the readings of the machine, its `looks`, which are taken about twice a second."""

    looks: int = 0
    throttled: int = 0  # looks in which the GPU was being slowed down
    throttle_reason: str = ""
    clock_mhz: float | None = None  # mean
    top_clock_mhz: float | None = None
    shared: int = 0  # looks in which another process was computing on the GPU
    other_cores: float | None = None  # how many of our cores other programs kept busy


@dataclass(frozen=True)
class BusyTime:
    """Holds what the profiler found in a throwaway worker."""

    ms: float
    code: dict[str, str]  # the digests of the user's files, which may have changed since the run


@dataclass(frozen=True)
class Observations:
    inspection: Inspection | None = None
    interruptions: tuple[Interruption, ...] = ()
    memory: tuple[MemoryPoint, ...] = ()
    bad_values: tuple[BadValues, ...] = ()
    machine: Machine = Machine()
    padding: Padding | None = None
    dtype_speed: DtypeSpeed | None = None
    # These four are of a run that generates.
    decoding: Decoding | None = None
    copy_rate: float | None = None  # of the device, in bytes read and written a second
    text: GeneratedText | None = None
    fresh_lengths: FreshLengths | None = None
    profiled_busy_ms: float | None = None  # from a throwaway worker, where the gate opened early

    def merged(self, new: "Observations") -> "Observations":
        return Observations(
            new.inspection or self.inspection,
            self.interruptions + new.interruptions,
            self.memory + new.memory,
            self.bad_values + new.bad_values,
            new.machine if new.machine.looks else self.machine,
            new.padding or self.padding,
            new.dtype_speed or self.dtype_speed,
            new.decoding or self.decoding,
            new.copy_rate or self.copy_rate,
            new.text or self.text,
            new.fresh_lengths or self.fresh_lengths,
            new.profiled_busy_ms or self.profiled_busy_ms,
        )
