"""The passes over the model, in the order that keeps each from disturbing the next."""

from __future__ import annotations

import contextlib
import statistics
import time
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.wording import describe_inputs
from latencygui.worker.devices.gpu_use import StrayWork
from latencygui.worker.failures import explain
from latencygui.worker.probes.child import Cancelled, Child
from latencygui.worker.probes.context import ProbeContext
from latencygui.worker.probes.footprint import give_back_memory
from latencygui.worker.probes.layers import first_call
from latencygui.worker.probes.layers.layout import to_ms
from latencygui.worker.probes.layers.memory import MemoryWatch, gpu_memory_used, with_cpu_peak
from latencygui.worker.probes.layers.steady import Tracer
from latencygui.worker.probes.layers.tracing import Subject, profiler_table

LATENCY_S = 1.0
FEWEST_CALLS, MOST_CALLS = 4, 2000
SLOW_CALL_MS = 1000
PROFILED_MS = 300


def measure(context: ProbeContext) -> dict[str, Any]:
    data, steady_costs, may_autotune = _measure_here(context)
    if not context.options.get("first_call", True) or context.should_stop:
        return data
    context.publish(data)
    give_back_memory()
    child = Child(context, "layers", {"only_first_call": True, "by": data["by"]})
    with contextlib.closing(child), contextlib.suppress(Cancelled):
        try:
            first = child.answer(
                lambda stage: context.progress(f"First call, in a fresh process: {stage}")
            )
        except Failure as failure:
            data["notes"].append(f"The first call could not be traced. {failure.text}")
            return data
        rows = first_call.compare(first["costs"], steady_costs, may_autotune)
        data["first_call"] = {"total_ms": first["total_ms"], "layers": rows}
    return data


def trace_first_call(context: ProbeContext) -> dict[str, Any]:
    subject, _ = _load(context)
    context.progress("Tracing the first call")
    call = Tracer(subject, by_operator=context.options["by"] == "operator").trace_call()
    costs = first_call.host_costs(call.found, call.trace.events, call.paths)
    return {"total_ms": to_ms(call.found.total), "costs": costs}


def _load(context: ProbeContext) -> tuple[Subject, str]:
    device, prepared, conditions = context.load()
    if device.info.kind not in ("cpu", "cuda"):
        raise Failure(
            "usage",
            f"The profiler cannot see the work of {device.info.id} layer by layer. "
            "Choose the device cpu or cuda.",
        )
    subject = Subject(prepared.call, *prepared.variants[0], device)
    return subject, describe_inputs(conditions.workload.inputs)


def _measure_here(context: ProbeContext) -> tuple[dict[str, Any], dict[str, Any], bool]:
    used_before = {} if context.settings.device == "cpu" else gpu_memory_used()
    subject, inputs = _load(context)
    watch = MemoryWatch(subject, used_before)
    times: list[float] = []
    try:
        context.progress("Timing without the profiler")
        stray = StrayWork(subject.device.torch_device)
        times.append(subject.time_call())
        stray.check()
        watch.after_first_call()
        _time_calls(context, subject, times)
    except (Exception, SystemExit) as error:
        raise explain(error, len(times), inputs) from error
    settled = times[(len(times) + 1) // 2 :]  # the first half is warm-up
    latency_ms = statistics.median(settled)
    memory = watch.read()

    tracer = Tracer(subject)
    try:
        calls = calls_to_profile(latency_ms, subject.on_gpu)
        layout, call = tracer.lay_out(calls, context.progress, latency_ms)
        context.progress("Finding the peak of memory")
        activations, memory["peak_layer"] = tracer.find_peak()
        context.progress("Summing the profiler's own table")
        table = profiler_table(subject)
    except (Exception, SystemExit) as error:
        failure = explain(error, len(times))
        text = failure.text.replace(f"at iteration {len(times)}", "under the profiler")
        raise Failure(failure.id, text, failure.detail) from error
    data = {
        "latency_ms": latency_ms,
        "latency_calls": len(settled),
        "first_call_ms": times[0],
        "memory": memory if subject.on_gpu else with_cpu_peak(memory, activations),
        "profiler_table": table,
        "notes": tracer.notes,
        **layout,
        "first_call": None,
    }
    costs = first_call.host_costs(call.found, call.trace.events, call.paths)
    return data, costs, subject.on_gpu and context.settings.cudnn_benchmark


def calls_to_profile(latency_ms: float, on_gpu: bool) -> int:
    """A GPU's tracing takes several calls to settle. The limit in time also bounds the trace."""
    if latency_ms > SLOW_CALL_MS:
        return 2 if on_gpu else 1
    return max(3, min(25 if on_gpu else 5, int(PROFILED_MS / max(latency_ms, 1))))


def _time_calls(context: ProbeContext, subject: Subject, times: list[float]) -> None:
    deadline = time.monotonic() + LATENCY_S
    while len(times) < FEWEST_CALLS or (time.monotonic() < deadline and len(times) < MOST_CALLS):
        times.append(subject.time_call())
        if times[-1] > SLOW_CALL_MS:
            context.progress("Timing without the profiler")  # --timeout is for one call
