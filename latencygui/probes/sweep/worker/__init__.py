"""Latency, throughput and memory over a range of values.

The model runs in a child, so that a value that kills its process costs only that value.
"""

from typing import Any

from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    if not context.options.get("is_child"):
        from latencygui.probes.sweep.worker.supervising import Supervisor

        return Supervisor(context).run()
    context.progress("Importing torch")
    from latencygui.probes.sweep.worker.measuring import Measurement

    return Measurement(context).run()
