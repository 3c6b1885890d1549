"""Lists the probes. Each is one folder here, and one line in `PROBES`.

tests/test_layout.py fails if a probe's kind is also a string elsewhere in the package, as "count"
is, so choose a word that is not.
"""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Probe:
    kind: str  # names its folder, its command, and its results in a recording
    title: str
    summary: str
    runs_script: bool = False  # it takes no MODEL, and nothing may be imported before the script
    times_passes: bool = False  # of a script, as runs; the window hands it any script to watch

    def part(self, name: str) -> Any:
        """Imports one of its modules only now, since a worker has no Qt and a window no torch."""
        return importlib.import_module(f"{__name__}.{self.kind}.{name}")


PROBES = {
    probe.kind: probe
    for probe in (
        Probe("layers", "Layers", "Time and memory by layer."),
        Probe("coldstart", "Cold start", "From launch to first result, phase by phase."),
        Probe("compare", "Compare", "Compare models, or settings, in interleaved rounds."),
        Probe("sweep", "Sweep", "Latency, throughput and memory over a range of values."),
        Probe("tune", "Tune", "Try speed-ups, and check their outputs."),
        Probe("audit", "Audit", "Check a script's own stopwatches.", runs_script=True),
        Probe(
            "watch",
            "Watch",
            "Time an unchanged script, pass by pass and line by line.",
            runs_script=True,
            times_passes=True,
        ),
    )
}
# The window offers these as next steps.
BREAKDOWN, SPEED_UP = PROBES["layers"], PROBES["tune"]
