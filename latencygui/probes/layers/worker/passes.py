"""The passes over the model, in the order that keeps each from disturbing the next."""

import contextlib
import statistics
import time
from typing import Any

import torch

from latencygui.probes.layers.worker import first_call
from latencygui.probes.layers.worker.layout import to_ms
from latencygui.probes.layers.worker.memory import MemoryWatch, gpu_memory_used, with_cpu_peak
from latencygui.probes.layers.worker.steady import Tracer
from latencygui.probes.layers.worker.tracing import profiler_table
from latencygui.records.errors import Failure
from latencygui.records.recording import Conditions
from latencygui.text.wording import describe_inputs
from latencygui.worker.devices import list_devices
from latencygui.worker.failures import explain
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller, finishing
from latencygui.worker.timing.footprint import give_back_memory

LATENCY_S = 1.0
FEWEST_CALLS, MOST_CALLS = 4, 2000
SLOW_CALL_MS = 1000
PROFILED_MS = 300


def measure(context: ProbeContext) -> dict[str, Any]:
    data, steady_costs, conditions = _measure_here(context)
    may_autotune = conditions.is_on("cudnn_benchmark")
    is_unfinished = conditions.workload.returns_unfinished
    if not context.options.get("first_call", True) or context.should_stop:
        return data
    context.publish(data)
    give_back_memory()
    options = {"only_first_call": True, "by": data["by"], "is_unfinished": is_unfinished}
    child = Child(context, "layers", options)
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
    caller = _load(context)
    if context.options["is_unfinished"]:
        caller = caller.with_settings(finishing(caller.model))
    context.progress("Tracing the first call")
    call = Tracer(caller, by_operator=context.options["by"] == "operator").trace_call()
    costs = first_call.host_costs(call.found, call.trace.events, call.paths)
    return {"total_ms": to_ms(call.found.total), "costs": costs}


def _load(context: ProbeContext) -> Caller:
    subject = context.load()
    device = subject.use_device(context.settings).info
    if device.kind not in ("cpu", "cuda") and context.settings.device:
        raise Failure(
            "usage",
            f"The profiler cannot see the work of {device.id} layer by layer. "
            "Choose the device cpu or cuda.",
        )
    torch.set_grad_enabled(context.settings.grad)
    # Nobody asked for a default device that cannot be profiled.
    chosen = device.id if device.kind == "cuda" else "cpu"
    return context.prepare(subject, device=chosen, speedups=(), vary_shapes=0, feedback=False)


def _measure_here(context: ProbeContext) -> tuple[dict[str, Any], dict[str, Any], Conditions]:
    used_before = {} if context.settings.device == "cpu" else gpu_memory_used()
    caller = _load(context)
    on_gpu, watch = caller.device.is_cuda, MemoryWatch(caller, used_before)
    times: list[float] = []
    try:
        context.progress("Timing without the profiler")
        times.append(CallTimer(caller).time_call())
        watch.after_first_call()
        _time_calls(caller, times)
        memory = watch.read()
    except (Exception, SystemExit) as error:
        inputs = describe_inputs(caller.conditions.workload.inputs)
        raise explain(error, len(times), inputs) from error
    settled = times[(len(times) + 1) // 2 :]  # the first half is warm-up
    latency_ms = statistics.median(settled)

    tracer = Tracer(caller)
    if context.settings.device is None and (best := list_devices()[0]).kind not in ("cpu", "cuda"):
        tracer.notes.append(f"This is the CPU's time: the profiler cannot see into {best.id}.")
    try:
        calls = calls_to_profile(latency_ms, on_gpu)
        layout, call = tracer.lay_out(calls, context.progress, latency_ms)
        context.progress("Finding the peak of memory")
        activations, memory["peak_layer"] = tracer.find_peak()
        context.progress("Summing the profiler's own table")
        table = profiler_table(caller.instrumented(caller.call))
    except (Exception, SystemExit) as error:
        failure = explain(error, len(times))
        text = failure.text.replace(f"at iteration {len(times)}", "under the profiler")
        raise Failure(failure.id, text, failure.detail) from error
    data = {
        "latency_ms": latency_ms,
        "latency_calls": len(settled),
        "first_call_ms": times[0],
        "memory": memory if on_gpu else with_cpu_peak(memory, activations),
        "profiler_table": table,
        "notes": tracer.notes,
        **layout,
        "first_call": None,
    }
    costs = first_call.host_costs(call.found, call.trace.events, call.paths)
    return data, costs, caller.conditions


def calls_to_profile(latency_ms: float, on_gpu: bool) -> int:
    """A GPU's tracing takes several calls to settle. The limit in time also bounds the trace."""
    if latency_ms > SLOW_CALL_MS:
        return 2 if on_gpu else 1
    return max(3, min(25 if on_gpu else 5, int(PROFILED_MS / max(latency_ms, 1))))


def _time_calls(caller: Caller, times: list[float]) -> None:
    timer, deadline = CallTimer(caller), time.monotonic() + LATENCY_S
    while len(times) < FEWEST_CALLS or (time.monotonic() < deadline and len(times) < MOST_CALLS):
        times.append(timer.time_call())
