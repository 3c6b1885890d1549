"""The slowest imports, from the log of `python -X importtime`."""

import re
from collections import defaultdict
from typing import Any

from latencygui.probes.coldstart.worker.trials import PHASE_MARK, Trial

MOST = 12
_LINE = re.compile(r"import time: +(\d+) \| +\d+ \| *(\S+)")


def slowest_imports(trial: Trial, source_file: str) -> list[dict[str, Any]]:
    """Own times by package and phase, so that no time is in two rows."""
    own_ms: dict[tuple[str, str], float] = defaultdict(float)
    phase = "python"
    for line in trial.log.splitlines():
        if line.startswith(PHASE_MARK):
            phase = line.removeprefix(PHASE_MARK)
        elif phase and (match := _LINE.search(line)):
            own_ms[_package(match[2]), phase] += int(match[1]) / 1e3
    if source_file:  # run by its path, which the log leaves out
        listed = sum(ms for (_, phase), ms in own_ms.items() if phase == "import-model")
        own_ms[source_file, "import-model"] = trial.phases_ms["import-model"] - listed
    slowest = sorted(own_ms.items(), key=lambda item: -item[1])[:MOST]
    return [{"name": name, "phase": phase, "ms": ms} for (name, phase), ms in slowest if ms > 0]


def _package(module: str) -> str:
    """torch is too large to be one row."""
    parts = module.split(".")
    return ".".join(parts[: 2 if parts[0] == "torch" else 1])
