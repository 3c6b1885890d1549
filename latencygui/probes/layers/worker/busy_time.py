"""Reads the GPU's busy time from the profiler, for a call that waits and so cannot be gated."""

import statistics
import sys
from collections.abc import Sequence

from latencygui.probes.layers.worker.attribution import Attribution, Event, traced_calls
from latencygui.probes.layers.worker.layer_profiler import NO_KERNEL, calls_to_profile
from latencygui.probes.layers.worker.tracing import trace
from latencygui.records.errors import Failure
from latencygui.records.imported import users_files, versions_of
from latencygui.records.observations import BusyTime
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.rounds import Side

WARM_UP_CALLS = 4  # TorchScript optimizes a model in its first three.


def profile_busy_time(context: ProbeContext) -> BusyTime:
    own_modules = set(sys.modules)
    caller = context.prepare(context.load(), idle_ms=0)
    code = versions_of(users_files(own_modules))
    side = Side(caller)
    context.progress("Profiling the GPU's busy time")
    calls = calls_to_profile(side.time_calls(WARM_UP_CALLS)[-1], on_gpu=True)
    events, _ = side.within(lambda: trace(caller, calls, memory=False, gate=None))
    return BusyTime(median_busy_ms(events), code)


def median_busy_ms(events: Sequence[Event]) -> float:
    """Returns how long, in the median call, at least one kernel or copy was running."""
    calls = [Attribution(events, call, by_operator=True) for call in traced_calls(events)]
    if not any(call.kernels for call in calls):
        raise Failure("model-failed", f"{NO_KERNEL} So the GPU's busy time stays unknown.")
    return statistics.median(call.total - call.idle for call in calls) / 1e6
