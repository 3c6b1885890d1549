"""Holds the facts that `latencygui doctor` gathers. Their fields are keys of its JSON."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    error: str = ""  # from running one kernel on it


@dataclass(frozen=True)
class WorkerFacts:
    """Holds what worker/survey.py reports of an interpreter."""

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
    via: str = ""  # the prefix, if it is on another machine
    link_fault: str = ""  # why that did not reach it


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

    @property
    def has_no_display(self) -> bool:
        screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
        return self.system == "linux" and not any(map(self.variables.get, screens))

    @property
    def uses_x11(self) -> bool:
        usual = "wayland" if self.variables.get("WAYLAND_DISPLAY") else "xcb"
        platform = self.variables.get("QT_QPA_PLATFORM") or usual
        return self.system == "linux" and platform.startswith("xcb")


@dataclass(frozen=True)
class Check:
    """Holds one finding. A `note` is a lack that stops only what its text names."""

    id: str
    state: Literal["ok", "note", "problem"]
    text: str
    cure: str = ""
