"""Runs the passes over the model, in the order that keeps each from disturbing the next."""

import contextlib
import statistics
import time
from dataclasses import replace

import torch

from latencygui.probes.layers.result import LayersResult
from latencygui.probes.layers.spec import FirstCallTask, LayersSpec
from latencygui.probes.layers.worker.first_call import CallCosts, beyond_steady, host_costs
from latencygui.probes.layers.worker.layer_profiler import LayerProfiler, calls_to_profile
from latencygui.probes.layers.worker.memory import MemoryWatch, gpu_memory_used, with_cpu_peak
from latencygui.probes.layers.worker.tracing import profiler_table
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.records.recording import Conditions
from latencygui.records.source import names_line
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


def measure(context: ProbeContext, spec: LayersSpec) -> LayersResult:
    result, steady_costs, conditions = _measure_steady_state(context)
    if not spec.first_call or context.should_stop:
        return result
    context.publish(result)
    give_back_memory()
    task = FirstCallTask(result.by == "operator", conditions.workload.returns_unfinished)
    with contextlib.closing(Child(context, "layers", LayersSpec(child_task=task))) as child:
        try:
            answer = child.answer(
                lambda stage: context.progress(f"First call, in a fresh process: {stage}")
            )
        except Cancelled:
            return result
        except Failure as failure:
            note = f"The first call could not be traced. {failure.text}"
            return replace(result, notes=(*result.notes, note))
    first_costs, may_autotune = from_plain(CallCosts, answer), conditions.is_on("cudnn_benchmark")
    return replace(result, first_call=beyond_steady(first_costs, steady_costs, may_autotune))


def trace_first_call(context: ProbeContext, task: FirstCallTask) -> CallCosts:
    caller = _load(context)
    if task.returns_unfinished:
        caller = caller.with_settings(finishing(caller.model))
    context.progress("Tracing the first call")
    call = LayerProfiler(caller, task.by_operator).trace_call()
    return host_costs(call.attribution, call.paths)


def _load(context: ProbeContext) -> Caller:
    subject = context.load()
    device = subject.use_device(context.settings).info
    if device.kind not in ("cpu", "cuda") and context.settings.device:
        raise Failure(
            "usage",
            f"The profiler cannot see the work of {device.id} layer by layer. "
            "Choose the device cpu or cuda.",
        )
    torch.set_grad_enabled(bool(context.settings.grad))
    # Nobody asked for a default device that cannot be profiled.
    chosen = device.id if device.kind == "cuda" else "cpu"
    return context.prepare(subject, device=chosen, speedups=(), vary_shapes=0, feedback=False)


def _measure_steady_state(context: ProbeContext) -> tuple[LayersResult, CallCosts, Conditions]:
    """Measures the steady call. It keeps no model, so that the fresh process has room for one."""
    used_before = {} if context.settings.device == "cpu" else gpu_memory_used()
    caller = _load(context)
    on_gpu, watch = caller.device.is_cuda, MemoryWatch(caller, used_before)
    times: list[float] = []
    try:
        context.progress("Timing without the profiler")
        times += CallTimer(caller).time_calls()
        watch.after_first_call()
        _time_calls(caller, times)
        memory = watch.read()
    except (Exception, SystemExit) as error:
        inputs = describe_inputs(caller.conditions.workload.inputs)
        raise explain(error, len(times), inputs) from error
    settled = times[(len(times) + 1) // 2 :]  # The first half is warm-up.
    latency_ms = statistics.median(settled)

    profiler = LayerProfiler(caller)
    if context.request and names_line(context.request.source):
        profiler.notes.append("The memory of the process includes all that the script holds.")
    if context.settings.device is None and (best := list_devices()[0]).kind not in ("cpu", "cuda"):
        profiler.notes.append(f"This is the CPU's time: the profiler cannot see into {best.id}.")
    try:
        calls = calls_to_profile(latency_ms, on_gpu)
        profiled, call = profiler.profile(calls, context.progress, latency_ms)
        context.progress("Finding the peak of memory")
        activations, peak_layer = profiler.find_peak()
        context.progress("Summing the profiler's own table")
        table = profiler_table(caller.instrumented(caller.call))
    except (Exception, SystemExit) as error:
        failure = explain(error, len(times))
        text = failure.text.replace(f"at iteration {len(times)}", "under the profiler")
        raise Failure(failure.id, text, failure.detail) from error
    memory = replace(memory, peak_layer=peak_layer)
    result = LayersResult(
        latency_ms=latency_ms,
        latency_calls=len(settled),
        first_call_ms=times[0],
        memory=memory if on_gpu else with_cpu_peak(memory, activations),
        profiler_table=table,
        notes=tuple(profiler.notes),
        **vars(profiled),
    )
    return result, host_costs(call.attribution, call.paths), caller.conditions


def _time_calls(caller: Caller, times: list[float]) -> None:
    timer, deadline = CallTimer(caller), time.monotonic() + LATENCY_S
    while len(times) < FEWEST_CALLS or (time.monotonic() < deadline and len(times) < MOST_CALLS):
        times += timer.time_calls(max(1, min(20, int(1 / times[-1]))))  # about a millisecond
