"""From process launch to first result, in fresh processes. docs/coldstart.md has the method."""

from typing import Any

from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    context.progress("Importing torch")
    from latencygui.probes.coldstart.worker.measuring import measure

    return measure(context)
