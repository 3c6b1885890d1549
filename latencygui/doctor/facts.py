"""The facts that `latencygui doctor` gathers, and what it makes of them."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    error: str = ""  # from running one kernel on it


@dataclass(frozen=True)
class WorkerFacts:
    """As worker/survey.py reports them."""

    interpreter: str
    python: str = ""
    doing: str = "start"  # what the survey was at when it ended; empty if it finished
    ending: str = ""  # how it ended, if it did not finish
    versions: dict[str, str] = field(default_factory=dict)  # of the libraries that import
    errors: dict[str, str] = field(default_factory=dict)  # of those that are there, and do not
    torch_in_pip: str = ""  # its version there may lack or add a suffix
    compiler: str = ""
    has_headers: bool = True
    has_nvidia_card: bool = False
    nvml_status: int | None = None  # None without the driver's library
    driver: str = ""
    driver_cuda: str = ""  # the newest CUDA that the driver runs
    torch_cuda: str = ""
    cuda_error: str = ""
    visible_devices: str | None = None
    architectures: tuple[str, ...] = ()
    cards: tuple[Card, ...] = ()
    other_devices: tuple[str, ...] = ()


@dataclass(frozen=True)
class DesktopFacts:
    system: str  # sys.platform
    interpreter: str
    variables: dict[str, str] = field(default_factory=dict)  # those of Qt and the display
    missing_packages: tuple[str, ...] = ()
    missing_libraries: tuple[str, ...] = ()
    installer: str = ""
    other_qts: tuple[str, ...] = ()  # installed packages that bring a Qt of their own
    started: str = ""  # Qt's version and platform, if it started
    said: str = ""  # by Qt or Python, if it did not
    display_is_silent: bool = False


@dataclass(frozen=True)
class Check:
    """A `note` is a lack that stops only what its text names."""

    id: str
    state: Literal["ok", "note", "problem"]
    text: str
    cure: str = ""
