"""Defines what the script's process tells the worker beside its marks, as lines of a file."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from latencygui.records.generation import Decoding, RequestSize
from latencygui.records.observations import Padding
from latencygui.records.plain import from_plain

SiteKind = Literal["statement", "loop", "function", "generator", "module"]


class Site(NamedTuple):
    """Describes a place with a mark. A function's statements follow it, in their order."""

    kind: SiteKind
    line: int
    last_line: int  # of its header, if it has a body
    end_line: int
    loop: int  # the site of the loop around it in its function, or -1
    function: int  # the site of its function or module, which may be itself
    name: str  # of a function


@dataclass(frozen=True)
class MarkedFile:
    path: str
    text: str
    sites: list  # of Site; they follow those of the file before


@dataclass(frozen=True)
class Setup:
    torch: str
    cuda: str | None
    threads: int | None
    gpu: str | None  # as --device takes it
    gpu_name: str


@dataclass(frozen=True)
class Remark:
    text: str


@dataclass(frozen=True)
class Ended:
    status: int
    error: str | None = None
    refusal: Literal["usage", "unreadable"] | None = None  # if the script never began


@dataclass(frozen=True)
class Memory:
    at_ns: int
    host_bytes: int | None
    gpu_bytes: int | None


@dataclass(frozen=True)
class Generated:
    """Holds one request's times, and what `TimedRequest` knows of it."""

    file: str
    line: int
    device: str
    cost_ms: tuple[float, ...]
    size: RequestSize
    lag_ms: float | None
    decoding: Decoding | None
    padding: Padding | None


@dataclass(frozen=True)
class CopyRate:
    device: str
    bytes_per_s: float


# The rest belong to the statement that was running.


@dataclass(frozen=True)
class Inspected:
    """Says that a closer look has slowed the running pass."""


@dataclass(frozen=True)
class ModelCall:
    name: str
    parameters: int
    device: str
    shapes: str
    training_layers: int  # dropout and batch norm in train mode
    records_gradients: bool
    has_convolution: bool
    autotunes: bool
    could_use_gpu: bool
    ends_line: bool = True  # No function of the script's began after it on its line.


@dataclass(frozen=True)
class ModelMade:
    how: Literal["built", "loaded", "moved"]


@dataclass(frozen=True)
class Upload:
    size: int
    dtype: str
    is_pinned: bool
    ms: float
    was_gpu_idle: bool  # Otherwise `ms` includes a wait for it.


@dataclass(frozen=True)
class GpuWork:
    """Says that the statement took memory on the GPU."""


@dataclass(frozen=True)
class Collection:
    ms: float


@dataclass(frozen=True)
class Compilation:
    reason: str  # torch's own, or empty the first time


@dataclass(frozen=True)
class WorkersStarted:
    workers: int


@dataclass(frozen=True)
class NewThread:
    """Says that this is the first of the script's functions to run on its thread."""


Sighting = (
    Inspected
    | ModelCall
    | ModelMade
    | Upload
    | GpuWork
    | Collection
    | Compilation
    | WorkersStarted
    | NewThread
)
Note = MarkedFile | Setup | Remark | Ended | Memory | Generated | CopyRate | Sighting
_KINDS = {kind.__name__: kind for kind in get_args(Note)}


def encode(number: int, note: Note) -> bytes:
    return json.dumps([number, type(note).__name__, note], default=vars).encode() + b"\n"


def decode(line: bytes) -> tuple[int, Note]:
    number, kind, values = json.loads(line)
    return number, from_plain(_KINDS[kind], values)
