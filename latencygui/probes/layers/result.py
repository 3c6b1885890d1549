"""Holds what Layers found. The fields are the JSON keys, which docs/formats.md explains."""

from dataclasses import dataclass
from typing import Literal

from latencygui.stats.probe_tokens import TokenTimes

RowKind = Literal["module", "operator", "node"]
Clock = Literal["device", "host"]
PhaseId = Literal["prefill", "decoding", "afterwards"]


@dataclass(frozen=True)
class KernelTotal:
    """Sums the runs of one kernel in one layer. On a CPU it stands for an operator."""

    name: str
    calls: int
    ms: float


@dataclass(frozen=True)
class Part:
    """Sums the calls of one operator from one line, or all that lies under one label."""

    name: str
    calls: int
    ms: float  # on a GPU, that of its kernels
    host_ms: float
    idle_ms: float | None = None
    line: str = ""  # as FILE:LINE
    source: str = ""

    @property
    def cost_ms(self) -> float:
        return self.ms + (self.idle_ms or 0)


@dataclass(frozen=True, kw_only=True)
class Layer:
    path: str
    type: str
    parent: int | None = None  # an index; a parent always comes before its children
    calls: int | None = None
    self_ms: float
    total_ms: float
    host_ms: float | None = None
    output_shape: tuple[int, ...] | None = None
    parameters: int | None = None
    flops: int | None = None
    kernels: tuple[KernelTotal, ...] = ()
    idle_ms: float | None = None  # its own part of the call's, on a GPU
    operators: tuple[Part, ...] = ()  # that it runs itself, if it has children


@dataclass(frozen=True)
class Timeline:
    """Holds the call's spans as bare rows, which keeps a recording small.

    A row has start and length in ns, the layer's index (-1 for none), an index into `names`, the
    stream and the time of the launch, as far as each applies.
    """

    layers: tuple[tuple[int, int, int], ...]
    operators: tuple[tuple[int, int, int, int], ...]
    kernels: tuple[tuple[int, int, int, int, int, int | None], ...]
    names: tuple[str, ...]
    left_out: int = 0


@dataclass(frozen=True)
class Phase:
    """Holds one part of a request. Its layers lie under the top row whose path is its ID."""

    id: PhaseId
    tokens: int  # that it made
    total_ms: float  # its row's total, and these two
    unattributed_ms: float = 0.0
    idle_ms: float = 0.0

    def holds(self, layer: Layer) -> bool:
        return layer.path.partition("/")[0] == self.id


@dataclass(frozen=True)
class Shortened:
    """Describes the start of a long request, which is all of it that was profiled."""

    tokens: int
    latency_ms: float  # without the profiler


@dataclass(frozen=True, kw_only=True)
class ProfiledCall:
    """Divides one call among its layers, unattributed time and idle time."""

    by: RowKind
    clock: Clock
    stopwatch_ms: float
    profiled_calls: int
    profiled_median_ms: float
    layers: tuple[Layer, ...]
    unattributed_ms: float
    unattributed_kernels: tuple[KernelTotal, ...]
    idle_ms: float
    total_ms: float
    head_start_ms: float = 0.0
    host_ms: float
    timeline: Timeline
    phases: tuple[Phase, ...] = ()  # only of a request; their totals sum to the call's
    labels: tuple[Part, ...] = ()  # from the user's record_function

    def phase(self, name: str) -> Phase | None:
        return next((each for each in self.phases if each.id == name), None)

    @property
    def on_gpu(self) -> bool:
        return self.clock == "device"

    @property
    def charged_idle_ms(self) -> float:
        return sum(layer.idle_ms or 0 for layer in self.layers)

    @property
    def busy_ms(self) -> float:
        return self.total_ms - self.idle_ms

    @property
    def timeline_ms(self) -> float:
        return self.total_ms + self.head_start_ms


@dataclass(frozen=True)
class Memory:
    weights_bytes: int
    input_bytes: int
    kept_bytes: int | None = None
    activations_bytes: int = 0
    first_call_bytes: int | None = None
    peak_bytes: int = 0
    reserve_bytes: int | None = None
    context_bytes: int | None = None
    needed_bytes: int = 0
    peak_layer: str | None = None


@dataclass(frozen=True)
class ProfilerTable:
    """Holds the sums of the columns of `key_averages().table()`."""

    call_ms: float
    rows: int
    cpu_total_ms: float
    self_cpu_ms: float
    cuda_total_ms: float | None
    self_cuda_ms: float | None


@dataclass(frozen=True)
class FirstCallLayer:
    path: str
    first_ms: float
    steady_ms: float | None  # None if later calls do not reach the layer
    first_kernels: int
    steady_kernels: int
    paid_ms: dict[str, float]  # by cause

    @property
    def extra_ms(self) -> float:
        return self.first_ms - (self.steady_ms or 0)


@dataclass(frozen=True)
class FirstCall:
    total_ms: float
    layers: tuple[FirstCallLayer, ...]


@dataclass(frozen=True)
class Overview:
    """Holds what is known of the model as a whole."""

    latency_ms: float
    latency_calls: int
    first_call_ms: float
    # Only torch gives these two.
    memory: Memory | None
    profiler_table: ProfilerTable | None
    notes: tuple[str, ...]
    generation: TokenTimes | None = None  # of whole requests, without the profiler
    shortened: Shortened | None = None

    @property
    def unprofiled_ms(self) -> float:
        """Returns what the work of the profiled call takes without the profiler."""
        return self.shortened.latency_ms if self.shortened else self.latency_ms


@dataclass(frozen=True, kw_only=True)
class LayersResult(ProfiledCall, Overview):
    first_call: FirstCall | None = None
