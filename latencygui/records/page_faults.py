"""Works out what a CPU model pays for getting its memory from the system at every call."""

from __future__ import annotations

from dataclasses import dataclass

LEAST_PROCESSOR_MS = 150.0  # The system splits this time by samples that lie up to 10 ms apart.
LEAST_SHARE = 0.15
MOST_FAULT_MS = 0.015  # A fault takes a few µs, so more than this is other work of the system.


@dataclass(frozen=True)
class Usage:
    """Holds the page faults and processor time that the system counted over some calls."""

    calls: int = 0
    faults: int = 0
    system_ms: float = 0.0
    user_ms: float = 0.0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.faults + other.faults,
            self.system_ms + other.system_ms,
            self.user_ms + other.user_ms,
        )

    def __sub__(self, earlier: Usage) -> Usage:
        return self + Usage(-earlier.calls, -earlier.faults, -earlier.system_ms, -earlier.user_ms)

    @property
    def paging(self) -> Paging | None:
        """Returns what faults cost, if they explain a large share of system time, or None."""
        total_ms = self.system_ms + self.user_ms
        if total_ms < LEAST_PROCESSOR_MS or self.system_ms < LEAST_SHARE * total_ms:
            return None
        if self.system_ms > MOST_FAULT_MS * self.faults:
            return None
        return Paging(self.faults / self.calls, self.system_ms / total_ms)


@dataclass(frozen=True)
class Paging:
    faults: float  # per call
    system_share: float  # of the processor time
