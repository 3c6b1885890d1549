"""Finds the slowest imports in the log of `python -X importtime`."""

import re
from collections import defaultdict

from latencygui.probes.coldstart.result import ImportTime
from latencygui.probes.coldstart.worker.trial_script import PHASE_MARK
from latencygui.probes.coldstart.worker.trials import Trial

MOST_IMPORTS = 12
_LINE = re.compile(r"import time: +(\d+) \| +\d+ \| *(\S+)")


def slowest_imports(trial: Trial, source_file: str) -> tuple[ImportTime, ...]:
    """Returns each package's own time in each phase, so that no time is in two rows."""
    own_ms: dict[tuple[str, str], float] = defaultdict(float)
    phase = "python"
    for line in trial.log.splitlines():
        if line.startswith(PHASE_MARK):
            phase = line.removeprefix(PHASE_MARK)
        elif phase and (match := _LINE.search(line)):
            own_ms[_package(match[2]), phase] += int(match[1]) / 1e3
    if source_file:  # It is run by its path, which the log leaves out.
        listed = sum(ms for (_, phase), ms in own_ms.items() if phase == "import-model")
        own_ms[source_file, "import-model"] = trial.times.phases_ms["import-model"] - listed
    slowest = sorted(own_ms.items(), key=lambda item: -item[1])[:MOST_IMPORTS]
    return tuple(ImportTime(name, phase, ms) for (name, phase), ms in slowest if ms > 0)


def _package(module: str) -> str:
    # torch is too large to be one row.
    parts = module.split(".")
    return ".".join(parts[: 2 if parts[0] == "torch" else 1])
