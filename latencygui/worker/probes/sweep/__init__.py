"""Latency, throughput and memory over a range of values.

The model runs in a child, so that a value that kills its process costs only that value.
"""

from __future__ import annotations

from typing import Any

from latencygui.worker.probes.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    if not context.options.get("is_child"):
        from latencygui.worker.probes.sweep.supervising import Supervisor

        return Supervisor(context).run()
    context.progress("Importing torch")
    from latencygui.worker.probes.sweep.measuring import Measurement

    return Measurement(context).run()
