"""Small rules, each of which explains one observation with the run's own figures.

A wrong finding is worse than none, so a rule that lacks its evidence stays quiet.
"""

from collections.abc import Callable

from latencygui.findings import data, device, host, queueing, starting
from latencygui.findings.base import Evidence, Finding

__all__ = ["RULES", "Evidence", "Finding"]

# In the order shown: what makes the figures wrong comes before what makes them high.
RULES: tuple[Callable[[Evidence], Finding | None], ...] = (
    queueing.async_illusion,
    queueing.queue_full,
    queueing.hidden_sync,
    device.side_stream,
    data.input_changed,
    data.non_finite,
    data.denormals,
    device.device_shared,
    device.throttled,
    host.oversubscribed,
    host.memory_growth,
    host.not_steady,
    device.sync_in_model,
    device.idle_penalty,
    starting.autotune,
    device.launch_bound,
    host.page_faults,
    host.recompile,
    host.gc_pause,
    starting.first_call,
    starting.slow_warmup,
    starting.new_thread,
    queueing.held_back,
)
