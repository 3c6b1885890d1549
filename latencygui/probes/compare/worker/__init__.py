"""Two or more sides, timed against the first.

The verdict comes from this process, which never runs a profiler. First call, memory and layers
follow, each side's from a fresh process. Sides that are all recordings need no torch.
"""

from typing import Any

from latencygui.probes.compare.result import Measured, conclusion
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    plans = context.options.get("sides")
    if plans and all("recorded" in plan for plan in plans):
        sides = [from_plain(Measured, plan["recorded"]) for plan in plans]
        context.describe(sides[0].conditions, sides[0].environment)
        return conclusion(sides, took_turns=False, notes=())
    context.progress("Importing torch")
    from latencygui.probes.compare.worker import comparing, details, own_process

    if "label" in context.options:
        return own_process.serve(context)
    return comparing.Comparison(context).run() if plans else details.measure(context)
