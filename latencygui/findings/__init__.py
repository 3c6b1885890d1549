"""Lists the rules, each of which explains one observation with the run's own figures.

A wrong finding is worse than none, so a rule that lacks its evidence stays quiet. A new rule is a
function in one of these modules, a line in `RULES`, and a row in docs/findings.md.
"""

from collections.abc import Callable

from latencygui.findings import device, first_calls, generation, host, queueing, values
from latencygui.findings.finding import Evidence, Finding

__all__ = ["RULES", "Evidence", "Finding"]

# They show in this order: what makes the figures wrong comes before what makes them high.
RULES: tuple[Callable[[Evidence], Finding | None], ...] = (
    queueing.async_illusion,
    queueing.queue_full,
    queueing.hidden_sync,
    device.side_stream,
    values.input_changed,
    values.non_finite,
    values.denormals,
    device.device_shared,
    device.throttled,
    host.oversubscribed,
    host.memory_growth,
    host.not_steady,
    *map(generation.for_run, generation.TOKEN_RULES),
    values.padding,
    values.slow_dtype,
    device.sync_in_model,
    device.idle_penalty,
    first_calls.autotune,
    device.launch_bound,
    host.page_faults,
    host.recompile,
    host.gc_pause,
    first_calls.first_call,
    first_calls.slow_warmup,
    first_calls.new_thread,
    queueing.held_back,
)
