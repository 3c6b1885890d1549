"""Defines runs, the results of probes, and the recording that holds them."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Generic, TypeVar

from latencygui.records.model import ModelInfo, Workload
from latencygui.records.observations import Observations
from latencygui.records.place import describe_place
from latencygui.records.plain import Json
from latencygui.records.samples import SAMPLE, SPAN, GrowingArray
from latencygui.records.settings import Settings
from latencygui.records.speedups import exports

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceInfo:
    id: str  # as --device takes it
    name: str
    queues_work: bool = False
    emulated: bool = False
    uuid: str = ""  # by which NVML knows it
    # These toggles do nothing on this device, each for the reason given.
    inert: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.id.partition(":")[0]

    @property
    def computes_on_cpu(self) -> bool:
        return self.kind.startswith("cpu")

    @property
    def label(self) -> str:
        return f"{self.id} ({self.name})"


@dataclass(frozen=True)
class Environment:
    latencygui: str = ""
    python: str = ""
    torch: str = ""
    cuda: str | None = None
    cudnn: int | None = None
    platform: str = ""
    cpu: str = ""
    cores: int | None = None
    via: str | None = None  # the prefix that reached another machine; it is never run from here
    machine: str | None = None  # that machine's name for itself

    @property
    def place(self) -> str:
        """Names another machine, and is empty for the one that the command ran on."""
        return describe_place(self.via or "", self.machine or "")


@dataclass(frozen=True)
class Conditions:
    """Holds everything that is fixed when a run starts."""

    settings: Settings
    device: DeviceInfo
    model: ModelInfo
    workload: Workload = field(default_factory=Workload)
    load: int = 0  # runs with the same number share one loaded model
    cold: bool = False  # the run begins with the model's first call on this device
    new_thread: bool = False  # we moved the loop to a fresh thread for this run
    in_process: bool = False
    cores: int | None = None  # that the loop's process may use
    is_script: bool = False  # a sample is a pass of a watched script, and `model` names the script

    def is_on(self, key: str) -> bool:
        """Tells whether a switch is set and does something on this device."""
        return bool(getattr(self.settings, key)) and key not in self.device.inert

    @property
    def stopwatch_is_true(self) -> bool:
        return self.settings.synchronize or not self.device.queues_work

    @property
    def shows_its_parts(self) -> bool:
        """Tells whether torch can see the layers and weights of what runs, speed-ups included."""
        return self.model.shows_its_parts and not exports(self.settings.speedups)

    @property
    def work(self) -> tuple[object, ...]:
        """Returns a key that is equal for runs whose calls do the same, however timed."""
        settings, workload = self.settings, self.workload
        model = (self.load, self.device.id, settings.dtype, settings.speedups)
        inputs = (workload.inputs, workload.input_specs, settings.vary_shapes, settings.feedback)
        switches = (self.is_on("cudnn_benchmark"), settings.threads, settings.grad)
        return model, inputs, switches, settings.request, workload.files_version

    def is_set_up_like(self, other: "Conditions") -> bool:
        """Tells whether its calls would do the other's work, if it were the same loaded model."""
        return replace(self, load=other.load).work == other.work


@dataclass(frozen=True)
class Stretch:
    """Times consecutive calls of an unsynchronized run, until the device had done them."""

    first: int
    calls: int
    ms: float
    lag_ms: float  # how long the last of them stayed queued after its call had returned


@dataclass(frozen=True)
class SpanName:
    name: str
    parent: int | None = None  # an earlier one


@dataclass(eq=False)
class Run:
    number: int
    conditions: Conditions
    samples: GrowingArray = field(default_factory=lambda: GrowingArray(SAMPLE))
    stretches: list[Stretch] = field(default_factory=list)
    observations: Observations = field(default_factory=Observations)
    outcome: str = "measuring"  # then finished, stopped, failed or interrupted
    wall_ms: float | None = None  # from drained queue to drained queue, less our pauses
    name: str = ""  # the user's words, as is the note
    note: str = ""
    spans: GrowingArray = field(default_factory=lambda: GrowingArray(SPAN))
    span_names: list[SpanName] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Result(Generic[T]):
    """Holds what a probe found. A recording keeps `data` as JSON, which its probe can type."""

    kind: str
    data: T
    conditions: Conditions | None = None
    environment: Environment | None = None
    outcome: str = "finished"  # or measuring, stopped, failed


@dataclass(eq=False)
class Recording:
    environment: Environment | None = None
    model: ModelInfo | None = None
    runs: list[Run] = field(default_factory=list)
    created: str = field(
        default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds")
    )
    results: list[Result[Json]] = field(default_factory=list)

    def latest(self, kind: str) -> Result[Json] | None:
        return next((result for result in reversed(self.results) if result.kind == kind), None)

    @property
    def is_empty(self) -> bool:
        return not (self.sample_count or self.results)

    @property
    def sample_count(self) -> int:
        return sum(len(run.samples) for run in self.runs)
