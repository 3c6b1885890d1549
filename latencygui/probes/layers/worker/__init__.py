"""Measures time and memory by layer.

One use of the profiler slows its process for good, so the order matters: latency and memory are
read first. The first call can then not be traced here; a second, fresh process does that.
"""

from latencygui.probes.layers.result import LayersResult
from latencygui.probes.layers.spec import LayersSpec
from latencygui.probes.layers.worker.first_call import CallCosts
from latencygui.records.observations import BusyTime
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext


def loads_model(context: ProbeContext) -> bool:
    return True


def run(context: ProbeContext) -> LayersResult | CallCosts | BusyTime:
    spec = from_plain(LayersSpec, context.options)
    context.progress("Importing torch")
    from latencygui.probes.layers.worker import busy_time, passes

    if spec.only_busy_time:
        return busy_time.profile_busy_time(context)
    if spec.child_task:
        return passes.trace_first_call(context, spec.child_task)
    return passes.measure(context, spec)
