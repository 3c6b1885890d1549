"""From process launch to first result, in fresh processes. docs/coldstart.md has the method."""

from __future__ import annotations

from typing import Any

from latencygui.worker.probes.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    context.progress("Importing torch")
    from latencygui.worker.probes.coldstart.measuring import measure

    return measure(context)
