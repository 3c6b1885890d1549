"""Profiles a call by module or, where that cannot be done, by operator."""

import contextlib
import statistics
from collections.abc import Callable
from dataclasses import replace

from latencygui.probes.layers.result import ProfiledCall
from latencygui.probes.layers.worker.attribution import (
    LAYER,
    NOBODY,
    TOKEN,
    Attribution,
    traced_calls,
)
from latencygui.probes.layers.worker.counting import LayerCounter
from latencygui.probes.layers.worker.layout import TracedCall, lay_out, module_paths, operator_paths
from latencygui.probes.layers.worker.own_work import Lines, operators_of_parents
from latencygui.probes.layers.worker.shortening import with_token_limit
from latencygui.probes.layers.worker.source_lines import LineMarker
from latencygui.probes.layers.worker.tracing import Gate, trace
from latencygui.worker.machine import compiled_graphs
from latencygui.worker.runtimes.torch.module_hooks import ModuleHooks, mark, why_not_hooks
from latencygui.worker.timing.caller import Caller, finishing

MOST_GATED_CALLS = 5
SLOW_CALL_MS = 1000
PROFILED_MS = 300  # This limit in time also bounds the size of the trace.
NO_KERNEL = "The profiler saw no kernel: the model ran none, or CUPTI does not work here."


def calls_to_profile(latency_ms: float, on_gpu: bool) -> int:
    """Returns how many calls to trace. A GPU's tracing takes several to settle."""
    if latency_ms > SLOW_CALL_MS:
        return 2 if on_gpu else 1
    return max(3, min(25 if on_gpu else 5, int(PROFILED_MS / max(latency_ms, 1))))


def is_starved(call: Attribution, latency_ms: float) -> bool:
    """Tells whether kernels fill the real call, but the profiler made the device wait for the host.

    A model that is launch-bound anyway gets no head start, which would hide its true gaps.
    """
    total_ms, busy_ms = call.total / 1e6, (call.total - call.idle) / 1e6
    return busy_ms > 0.9 * latency_ms and total_ms > 1.03 * max(latency_ms, busy_ms)


def _mark_token(made: int) -> None:
    with mark(TOKEN):
        pass


class LayerProfiler:
    def __init__(self, caller: Caller, by_operator: bool = False, token_limit: int = 0) -> None:
        """Takes a `token_limit` if a call is a request, which is then split into its phases."""
        self._token_limit = token_limit
        self._caller, self._on_gpu = caller, caller.device.is_cuda
        # Unfinished work is part of the call, and may be where the modules run.
        is_unfinished = caller.conditions.workload.returns_unfinished
        self._model = finishing(caller.model) if is_unfinished else caller.model
        self._why_no_hooks = why_not_hooks(self._model)
        self._hooks = None if self._why_no_hooks or by_operator else ModuleHooks(self._model, LAYER)
        self.notes: list[str] = []

    def trace_call(
        self,
        calls: int = 1,
        memory: bool = False,
        gate: Gate | None = None,
        lines: LineMarker | None = None,
    ) -> TracedCall:
        """Traces some calls and returns the quickest, which the profiler disturbed least.

        It is one real call and no average, so that the table and the timeline agree.
        """
        hooks = self._hooks
        with hooks.installed() if hooks else contextlib.nullcontext(self._model) as model:
            marked = with_token_limit(model, self._token_limit, _mark_token)
            marked = lines.marking(marked) if lines else marked
            events, stopwatch_ms = trace(self._caller.instrumented(marked), calls, memory, gate)
        quickest = traced_calls(events)[stopwatch_ms.index(min(stopwatch_ms))]
        attribution = Attribution(events, quickest, by_operator=not hooks)
        if not hooks:
            return TracedCall(attribution, "operator", operator_paths(attribution), stopwatch_ms)
        paths = module_paths(attribution, hooks.paths())
        return TracedCall(attribution, "module", paths, stopwatch_ms)

    def profile(
        self, calls: int, progress: Callable[[str], None], latency_ms: float | None = None
    ) -> tuple[ProfiledCall, TracedCall]:
        """Returns a steady call divided among its layers, and the trace that it came from."""
        progress("Profiling")
        call = self.trace_call(calls)
        if self._hooks and self._hooks.is_flat(call.paths):
            self._hooks, self._why_no_hooks = None, "a graph or function that calls no module"
            call = self.trace_call(calls)
        median_ms = statistics.median(call.stopwatch_ms)
        can_get_ahead = self._on_gpu and not self._token_limit  # A request waits at each token.
        if latency_ms and can_get_ahead and is_starved(call.attribution, latency_ms):
            progress("Profiling with a head start for the host")
            gate = Gate(self._caller.device, median_ms)
            gated = self.trace_call(min(calls, MOST_GATED_CALLS), gate=gate)
            if gated.attribution.head_start and gated.attribution.idle < call.attribution.idle:
                call = gated
        profiled = lay_out(call, self._on_gpu, median_ms, self._find_lines(call))
        if self._hooks:
            progress("Counting FLOPs")
            profiled = self._with_module_facts(profiled, self._hooks, call.attribution)
        else:
            self.notes.append(
                f"The model is {self._why_no_hooks}, where hooks cannot work, "
                "so the rows are operators and not modules."
            )
        if self._on_gpu and not call.attribution.kernels:
            self.notes.append(NO_KERNEL)
        return profiled, call

    def find_peak(self) -> tuple[int, str | None]:
        """Returns the bytes that a call adds at its peak, and the path of the layer there."""
        call = self.trace_call(memory=True)
        size, owner = call.attribution.memory_peak(self._on_gpu)
        return size, None if owner == NOBODY else call.paths[owner]

    def _find_lines(self, call: TracedCall) -> Lines:
        # A trace function would make compiled code compile again.
        if not (self._hooks and operators_of_parents(call.attribution)) or compiled_graphs():
            return {}
        marker = LineMarker()
        marked = self.trace_call(lines=marker)
        return marker.lines(marked.attribution, marked.paths)

    def _with_module_facts(
        self, profiled: ProfiledCall, hooks: ModuleHooks, attribution: Attribution
    ) -> ProfiledCall:
        """Fills in each layer's type, output shape, parameters and FLOPs."""
        counter = LayerCounter(hooks, attribution.phases)
        try:
            counter.count_call(self._caller, self._token_limit)
        except Exception as error:  # The timings stand without the counts.
            counter = LayerCounter(hooks, ())  # Half a call's counts would mislead.
            self.notes.append(f"torch could not count this model's FLOPs ({type(error).__name__}).")
        modules = [hooks.by_label[node.label] for node in attribution.nodes]
        keys = [(node.phase, node.label) for node in attribution.nodes]
        flops = attribution.with_descendants(counter.flops[key] for key in keys)
        gaps = attribution.with_descendants(key in counter.uncounted for key in keys)
        layers = tuple(
            replace(
                layer,
                type=layer.type if layer.type == "phase" else module.type_name,
                output_shape=counter.shapes.get(key),
                parameters=module.parameter_count,
                flops=int(total) if total and not gap else None,
            )
            for layer, module, key, total, gap in zip(
                profiled.layers, modules, keys, flops, gaps, strict=True
            )
        )
        if missing := sorted(set(counter.uncounted.values())):
            self.notes.append(
                f"torch has no FLOP formula for {', '.join(missing)}, "
                "so the layers that hold it show no FLOPs."
            )
        if any(module.is_torchscript for module in modules):
            self.notes.append("Hooks cannot see into TorchScript, so such a part is one layer.")
        return replace(profiled, layers=layers)
