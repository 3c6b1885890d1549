"""Keeps which names may get the value of which, and so what each may hold."""

from collections import defaultdict
from collections.abc import Iterable

from latencygui.probes.audit.worker.clocks import CLOCKS

# These bits say what a name may hold. A function counts as what it returns.
READING = 1
BUILTIN = 2  # a clock that cannot be replaced, so that its calls must be rewritten
FIGURE = 4  # anything worked out from a reading
TIMED = 8  # anything made by code that reads a clock
MASK = 16  # the result of a comparison

DATETIME_CLOCKS = ("now", "utcnow", "today")
TIMING_EVENT = "a CUDA event"
_SOURCES = {
    READING: (*CLOCKS, "default_timer"),
    READING | BUILTIN: (*DATETIME_CLOCKS, "getTickCount", "clock_gettime", "clock_gettime_ns"),
    BUILTIN: ("TickMeter", TIMING_EVENT),
    FIGURE: (
        *("timeit", "autorange", "elapsed_time"),
        *(f"get{last}Time{unit}" for last in ("", "Last") for unit in ("Sec", "Milli", "Micro")),
    ),
}
CLOCK_FUNCTIONS = (*_SOURCES[READING], *_SOURCES[READING | BUILTIN])


def figures_from(names: Iterable[str]) -> list[str]:
    """Returns names that hold a FIGURE if these hold a clock's value or a figure."""
    return [f"~{name.removeprefix('~')}" for name in names]


def is_figure(name: str) -> bool:
    return name.startswith("~")


def timed_by(name: str) -> str:
    """Returns a name that is TIMED if this one holds a clock."""
    return f"@{name}"


class NameGraph:
    def __init__(self) -> None:
        self._holds: dict[str, int] = {}
        self._leads_to: defaultdict[str, set[str]] = defaultdict(set)
        for bits, names in _SOURCES.items():
            self.give(names, bits)

    def holds(self, names: Iterable[str], bits: int) -> bool:
        return any(self._holds.get(name, 0) & bits for name in names)

    def connect(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        """Notes that each target may get the value of each source."""
        targets = list(targets)
        for source in sources if targets else ():
            self._leads_to[source].update(targets)
            if bits := self._holds.get(source):
                self.give(targets, bits)

    def give(self, names: Iterable[str], bits: int) -> None:
        waiting = [(name, bits) for name in names]
        while waiting:
            name, bits = waiting.pop()
            if new := bits & ~self._holds.get(name, 0):
                self._holds[name] = self._holds.get(name, 0) | new
                waiting += ((each, new) for each in self._leads_to.get(name, ()))
                if new & (READING | FIGURE):
                    waiting.append((figures_from([name])[0], FIGURE))
                if new & (READING | BUILTIN):
                    waiting.append((timed_by(name), TIMED))
