"""First call, busy time, memory and layers of one side, in a process of its own.

The first model in a process pays for loading CUDA and cuDNN, and a profiler slows its process for
good. In a fresh one each side pays the same, and the rounds are left alone.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from latencygui.probes.compare.result import Profile
from latencygui.probes.compare.worker.contender import Contender, Plan
from latencygui.probes.layers.worker.passes import calls_to_profile
from latencygui.probes.layers.worker.steady import Tracer
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.speedups import compiles
from latencygui.worker.probing.child import Child
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.footprint import peak_bytes


def from_fresh_process(context: ProbeContext, plan: Plan) -> Iterator[dict[str, Any]]:
    """Fields of `Measured`, as they become known."""

    def report(stage: str) -> None:
        context.progress(f"{plan.label}, in a fresh process: {stage}")

    own = dataclasses.replace(context, request=plan.request, settings=plan.settings)
    with contextlib.closing(Child(own, "compare", {})) as child:
        while "profile" not in (figures := child.answer(report)):
            yield figures
        yield {"profile": figures["profile"] and from_plain(Profile, figures["profile"])}


def measure(context: ProbeContext) -> dict[str, Any]:
    assert context.request is not None
    side = Contender(Plan(context.request, context.settings), context, own_thread=False)
    context.publish({"first_call_ms": side.warm_up()})
    context.publish({"busy_ms": side.busy_ms()})
    context.progress("Measuring memory")
    context.publish({"peak_bytes": peak_bytes(side, pools_before=())})
    if side.device.info.kind not in ("cpu", "cuda"):
        return {"profile": None}
    side.caller.use_inputs(side.caller.variants[:1])
    latency_ms = side.call_ms or 0.0
    calls = calls_to_profile(latency_ms, side.device.is_cuda)
    # Hooks would make a compiled model compile again, and so profile another one.
    tracer = Tracer(side.caller, by_operator=compiles(side.settings.speedups))
    data, _ = side.within(lambda: tracer.lay_out(calls, context.progress, latency_ms))
    if side.settings.speedups and data["by"] == "module":
        _see_through_wrapper(data["layers"])
    return {"profile": to_plain(Profile.of(data))}


def _see_through_wrapper(rows: list[dict[str, Any]]) -> None:
    """A speed-up may put a function around the model, whose layers must keep their paths."""
    inside = [row for row in rows if row["parent"] == 0]
    if len(inside) == 1 and rows[0]["type"] == "function":
        prefix = f"{inside[0]['path']}."
        for row in rows:
            row["path"] = row["path"].removeprefix(prefix)
        inside[0]["path"], rows[0]["path"] = rows[0]["path"], "(speed-ups)"
