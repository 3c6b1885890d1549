"""From process launch to first result, in fresh processes. docs/coldstart.md has the method."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from latencygui.worker.probes.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    # Noted first, since torch and the model's code may change both.
    environment, working_folder = dict(os.environ), Path.cwd()
    context.progress("Importing torch")
    from latencygui.worker.probes.coldstart.measuring import measure

    return measure(context, environment, working_folder)
