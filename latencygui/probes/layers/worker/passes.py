"""Runs the passes over the model, in the order that keeps each from disturbing the next."""

import contextlib
import statistics
import time
from dataclasses import replace

import torch

from latencygui.probes.layers.result import LayersResult
from latencygui.probes.layers.spec import FirstCallTask, LayersSpec
from latencygui.probes.layers.worker import nodes
from latencygui.probes.layers.worker.first_call import CallCosts, beyond_steady, host_costs
from latencygui.probes.layers.worker.layer_profiler import LayerProfiler, calls_to_profile
from latencygui.probes.layers.worker.memory import MemoryWatch, gpu_memory_used, with_cpu_peak
from latencygui.probes.layers.worker.shortening import shorten, token_limit, with_token_limit
from latencygui.probes.layers.worker.tracing import profiler_table
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.records.recording import Conditions
from latencygui.records.source import names_line
from latencygui.stats.probe_tokens import TimedTokens, summarize_turns
from latencygui.text.tokens import IRREGULAR
from latencygui.text.wording import describe_inputs
from latencygui.worker.devices import list_devices
from latencygui.worker.failures import explain
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.onnx.base import OnnxModel
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller, finishing
from latencygui.worker.timing.footprint import activation_bytes, give_back_memory
from latencygui.worker.timing.rounds import Side
from latencygui.worker.timing.subject import Subject
from latencygui.worker.timing.token_turns import TokenTurns

LATENCY_S = 1.0
FEWEST_CALLS, MOST_CALLS = 4, 2000
SAME_PEAK = 1.01
WARM_UP_CALLS = 2  # of a session that is profiled


def measure(context: ProbeContext, spec: LayersSpec) -> LayersResult:
    # This is read before the model's code can use a GPU.
    used_before = {} if context.settings.device == "cpu" else gpu_memory_used()
    subject = context.load()
    if subject.model.info.is_package:
        raise subject.model.info.needs_torch("Layers needs the model's modules")
    if isinstance(subject.model, OnnxModel):
        return _measure_nodes(context, subject, subject.model)
    result, steady_costs, conditions = _measure_steady_state(context, subject, used_before)
    del subject  # The fresh process needs its memory.
    if not spec.first_call or context.should_stop:
        return result
    context.publish(result)
    give_back_memory()
    limit = token_limit(result.generation, result.shortened)
    task = FirstCallTask(result.by == "operator", conditions.workload.returns_unfinished, limit)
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
    caller = _prepare(context, context.load())
    if task.returns_unfinished:
        caller = caller.with_settings(finishing(caller.model))
    context.progress("Tracing the first call")
    call = LayerProfiler(caller, task.by_operator, task.token_limit).trace_call()
    return host_costs(call.attribution, call.paths)


def _measure_nodes(context: ProbeContext, subject: Subject, model: OnnxModel) -> LayersResult:
    if subject.use_device(context.settings).is_cuda:
        text = "ONNX Runtime's profiler times a node on the host, which a GPU's work outlasts."
        raise Failure("usage", f"{text} Choose the device cpu.")
    caller, times = _prepare(context, subject), list[float]()
    try:
        context.progress("Timing without the profiler")
        times += CallTimer(caller).time_calls()
        _time_calls(caller, times, [])
        settled = times[(len(times) + 1) // 2 :]
        calls = WARM_UP_CALLS + calls_to_profile(statistics.median(settled), on_gpu=False)
        context.progress("Profiling")
        events = model.session.profile(caller.variants[0][1], calls, context.ring_path.parent)
    except (Exception, SystemExit) as error:
        inputs = describe_inputs(caller.conditions.workload.inputs)
        raise explain(error, len(times), inputs) from error
    return LayersResult(
        latency_ms=statistics.median(settled),
        latency_calls=len(settled),
        first_call_ms=times[0],
        memory=None,
        profiler_table=None,
        notes=(nodes.NOTE,),
        **vars(nodes.divide_among_nodes(events, WARM_UP_CALLS)),
    )


def _prepare(context: ProbeContext, subject: Subject) -> Caller:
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
    return context.prepare(
        subject, device=chosen, speedups=(), vary_shapes=0, feedback=False, idle_ms=0
    )


def _measure_steady_state(
    context: ProbeContext, subject: Subject, used_before: dict[str, int]
) -> tuple[LayersResult, CallCosts, Conditions]:
    """Measures the steady call. It keeps no model, so that the fresh process has room for one."""
    caller = _prepare(context, subject)
    on_gpu, watch = caller.device.is_cuda, MemoryWatch(caller, used_before)
    times: list[float] = []
    notes: list[str] = []
    try:
        context.progress("Timing without the profiler")
        times += CallTimer(caller).time_calls()
        watch.after_first_call()
        requests = _time_calls(caller, times, notes)
        memory = watch.read()
        generation, shortened = summarize_turns(requests), shorten(caller, requests)
    except (Exception, SystemExit) as error:
        inputs = describe_inputs(caller.conditions.workload.inputs)
        raise explain(error, len(times), inputs, bool(context.settings.generate)) from error
    settled = times[(len(times) + 1) // 2 :]  # The first half is warm-up.
    latency_ms = statistics.median(settled)

    limit = token_limit(generation, shortened)
    profiler = LayerProfiler(caller, token_limit=limit)
    if context.request and names_line(context.request.source):
        profiler.notes.append("The memory of the process includes all that the script holds.")
    if context.settings.device is None and (best := list_devices()[0]).kind not in ("cpu", "cuda"):
        profiler.notes.append(f"This is the CPU's time: the profiler cannot see into {best.id}.")
    try:
        unprofiled_ms = shortened.latency_ms if shortened else latency_ms
        calls = calls_to_profile(unprofiled_ms, on_gpu)
        profiled, call = profiler.profile(calls, context.progress, unprofiled_ms)
        context.progress("Finding the peak of memory")
        activations, peak_layer = profiler.find_peak()
        if shortened:  # The cache grows, so the peak may come after the profiled tokens.
            whole = memory.activations_bytes if on_gpu else activation_bytes(caller)
            activations, peak_layer = (
                whole,
                peak_layer if whole <= SAME_PEAK * activations else None,
            )
        context.progress("Summing the profiler's own table")
        table = profiler_table(caller.instrumented(with_token_limit(caller.call, limit)))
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
        notes=(*notes, *profiler.notes),
        generation=generation,
        shortened=shortened,
        **vars(profiled),
    )
    return result, host_costs(call.attribution, call.paths), caller.conditions


def _time_calls(caller: Caller, times: list[float], notes: list[str]) -> list[TimedTokens]:
    """Adds to `times`. Returns the tokens of the steady calls, if each is a request."""
    timer, deadline = CallTimer(caller), time.monotonic() + LATENCY_S
    side, tokens = Side(caller), []
    turns = TokenTurns(side)
    while len(times) < FEWEST_CALLS or (time.monotonic() < deadline and len(times) < MOST_CALLS):
        if turns.may_generate:
            request_ms, made = turns.during(lambda: side.time_calls(1))
            times += request_ms
            tokens.append(made)
        else:
            times += timer.time_calls(max(1, min(20, int(1 / times[-1]))))  # about a millisecond
    if turns.is_irregular:
        notes.append(f"{IRREGULAR} So the prefill is not told from the decoding.")
    return list(filter(None, tokens[len(tokens) // 2 :])) if all(tokens) else []
