"""Time and memory by layer.

One use of the profiler slows its process for good, so the order matters: latency and memory are
read first. The first call can then not be traced here; a second, fresh process does that.
"""

from typing import Any

from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    context.progress("Importing torch")
    from latencygui.probes.layers.worker import passes

    if context.options.get("only_first_call"):
        return passes.trace_first_call(context)
    return passes.measure(context)
