"""The steady-state call, laid out by module or, where that cannot be done, by operator."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.probes.layers.worker.attribution import NOBODY, Attribution, attribute, memory_peak
from latencygui.probes.layers.worker.counting import Counts, count
from latencygui.probes.layers.worker.hooks import Hooks, why_not_hooks
from latencygui.probes.layers.worker.layout import lay_out, operator_paths, with_descendants
from latencygui.probes.layers.worker.tracing import Gate, Trace, trace
from latencygui.worker.runtimes.torch.placement import held_modules
from latencygui.worker.timing.caller import Caller, finishing

MOST_GATED_CALLS = 5


@dataclass(frozen=True)
class TracedCall:
    trace: Trace
    found: Attribution
    paths: list[str]  # of the nodes
    stopwatch_ms: float


def is_starved(found: Attribution, latency_ms: float) -> bool:
    """Whether kernels fill the real call, but the profiler made the device wait for the host.

    A model that is launch-bound anyway gets no head start, which would hide its true gaps.
    """
    total_ms, busy_ms = found.total / 1e6, (found.total - found.idle) / 1e6
    return busy_ms > 0.9 * latency_ms and total_ms > 1.03 * max(latency_ms, busy_ms)


class Tracer:
    def __init__(self, caller: Caller, by_operator: bool = False) -> None:
        self.caller, self._on_gpu = caller, caller.device.is_cuda
        # Unfinished work is part of the call, and may be where the modules run.
        is_unfinished = caller.conditions.workload.returns_unfinished
        self._model = finishing(caller.model) if is_unfinished else caller.model
        self.fallback = why_not_hooks(self._model)
        self.hooks = None if self.fallback or by_operator else Hooks(self._model)
        self.notes: list[str] = []

    def trace_call(
        self, calls: int = 1, memory: bool = False, gate: Gate | None = None
    ) -> TracedCall:
        """One real call, so that table and timeline agree: the quickest, which the profiler
        disturbed least."""
        if self.hooks:
            with self.hooks.installed() as model:
                traced = trace(self.caller.instrumented(model), calls, memory, gate)
        else:
            traced = trace(self.caller.instrumented(self._model), calls, memory, gate)
        chosen = min(range(calls), key=traced.stopwatch_ms.__getitem__)
        found = attribute(traced.events, traced.calls[chosen], by_operator=not self.hooks)
        if self.hooks:
            by_label = self.hooks.paths()
            paths = [by_label[node.name] for node in found.nodes]
        else:
            paths = operator_paths(found)
        return TracedCall(traced, found, paths, traced.stopwatch_ms[chosen])

    def lay_out(
        self, calls: int, progress: Callable[[str], None], latency_ms: float | None = None
    ) -> tuple[dict[str, Any], TracedCall]:
        progress("Profiling")
        call = self.trace_call(calls)
        model = self._model
        is_flat = isinstance(model, torch.fx.GraphModule) or not isinstance(model, torch.nn.Module)
        # An exported program's one called module only checks its inputs.
        if self.hooks and is_flat and set(call.paths[1:]) <= {"_guards_fn"}:
            self.hooks, self.fallback = None, "a graph or function that calls no module"
            call = self.trace_call(calls)
        profiled_median_ms = statistics.median(call.trace.stopwatch_ms)
        if latency_ms and self._on_gpu and is_starved(call.found, latency_ms):
            progress("Profiling with a head start for the host")
            gate = Gate(self.caller.device, profiled_median_ms)
            gated = self.trace_call(min(calls, MOST_GATED_CALLS), gate=gate)
            if gated.found.head_start and gated.found.idle < call.found.idle:
                call = gated
        data = lay_out(call.found, call.paths, self._on_gpu)
        if self.hooks:
            progress("Counting FLOPs")
            self._describe(self.hooks, data["layers"], call.found)
        else:
            self.notes.append(
                f"The model is {self.fallback}, where hooks cannot work, "
                "so the rows are operators and not modules."
            )
        if self._on_gpu and not call.found.kernels:
            self.notes.append(
                "The profiler saw no kernel: the model ran none, or CUPTI does not work here."
            )
        return {
            "by": "module" if self.hooks else "operator",
            "clock": "device" if self._on_gpu else "host",
            "stopwatch_ms": call.stopwatch_ms,
            "profiled_calls": len(call.trace.calls),
            "profiled_median_ms": profiled_median_ms,
            **data,
        }, call

    def find_peak(self) -> tuple[int, str | None]:
        """The bytes that a call adds at its peak, and the layer there."""
        call = self.trace_call(memory=True)
        size, owner = memory_peak(call.found, call.trace.events, self._on_gpu)
        return size, None if owner == NOBODY else call.paths[owner]

    def _describe(self, hooks: Hooks, rows: list[dict[str, Any]], found: Attribution) -> None:
        labels = [node.name for node in found.nodes]
        try:
            counts = count(self.caller, hooks)
        except Exception as error:  # the timings stand without it
            counts = Counts()
            self.notes.append(f"torch could not count this model's FLOPs ({type(error).__name__}).")
        flops = with_descendants(found, [counts.flops[label] for label in labels])
        gaps = with_descendants(found, [int(label in counts.uncounted) for label in labels])
        for row, label, total, gap in zip(rows, labels, flops, gaps, strict=True):
            module = hooks.layers[label].module
            row["type"] = getattr(module, "original_name", None) or type(module).__name__
            row["output_shape"] = counts.shapes.get(label)
            row["parameters"] = _parameter_count(module)
            row["flops"] = total if total and not gap else None
        if missing := sorted(set(counts.uncounted.values())):
            self.notes.append(
                f"torch has no FLOP formula for {', '.join(missing)}, "
                "so the layers that hold it show no FLOPs."
            )
        if any(isinstance(hooks.layers[label].module, torch.jit.ScriptModule) for label in labels):
            self.notes.append("Hooks cannot see into TorchScript, so such a part is one layer.")


def _parameter_count(model: Any) -> int:
    sizes = {
        id(parameter): parameter.numel()
        for module in held_modules(model).values()
        for parameter in module.parameters()
        if not torch.nn.parameter.is_lazy(parameter)
    }
    return sum(sizes.values())
