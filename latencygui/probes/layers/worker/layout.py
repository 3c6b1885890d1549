"""Turns a traced call into the layers and the timeline of a result. It needs no torch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from latencygui.probes.layers.arithmetic import to_ms
from latencygui.probes.layers.idle import IdleCharges, own_idle_ms
from latencygui.probes.layers.result import (
    KernelTotal,
    Layer,
    Phase,
    ProfiledCall,
    RowKind,
    Timeline,
)
from latencygui.probes.layers.worker.attribution import NOBODY, Attribution, Kernel
from latencygui.probes.layers.worker.own_work import Lines, OwnWork

LONGEST_NAME = 160  # A C++ kernel's name can run to thousands of characters.
MOST_SPANS = 20_000  # in each list of the timeline


@dataclass(frozen=True)
class TracedCall:
    attribution: Attribution
    by: RowKind
    paths: Sequence[str]  # of its nodes
    stopwatch_ms: Sequence[float]  # of all the calls of its trace, of which it is the quickest


def operator_paths(attribution: Attribution) -> list[str]:
    paths: list[str] = []
    for node in attribution.nodes:
        paths.append(node.name if node.parent == NOBODY else f"{paths[node.parent]}/{node.name}")
    return paths


def module_paths(attribution: Attribution, by_label: Mapping[str, str]) -> list[str]:
    return [
        node.name if node.is_phase else "/".join(filter(None, (node.phase, by_label[node.name])))
        for node in attribution.nodes
    ]


def lay_out(
    call: TracedCall, on_gpu: bool, profiled_median_ms: float, lines: Lines | None = None
) -> ProfiledCall:
    attribution, numbers = call.attribution, range(len(call.paths))
    host = attribution.host_self_times()
    self_ns: dict[int, float] = defaultdict(float)
    if on_gpu:
        work = [(kernel.owner, kernel.name, kernel.share) for kernel in attribution.kernels]
        for kernel in attribution.kernels:
            self_ns[kernel.owner] += kernel.share
    else:
        work = [(span.owner, span.name, span.end - span.start) for span in attribution.operators]
        self_ns.update(host)
    kernels = _totals_by_owner(work)
    total_ns = attribution.with_descendants(self_ns[number] for number in numbers)
    host_ns = attribution.with_descendants(host[number] for number in numbers)
    parents = attribution.parents
    idle = _idle_charges(attribution) if on_gpu else None
    frames = [(frame.start, frame.end, frame.owner) for frame in attribution.frames]
    idle_ms = own_idle_ms(idle, frames, parents) if idle else [None] * len(parents)
    own_work, has_modules = OwnWork(attribution, idle), call.by == "module"
    operators = own_work.operators(call.paths, lines or {}) if has_modules else {}
    layers = tuple(
        Layer(
            path=call.paths[number],
            type="phase" if node.is_phase else "operator",
            parent=parents[number],
            calls=node.calls,
            self_ms=to_ms(self_ns[number]),
            total_ms=to_ms(total_ns[number]),
            host_ms=to_ms(host_ns[number]),
            kernels=tuple(kernels[number]),
            idle_ms=idle_ms[number],
            operators=operators.get(number, ()),
        )
        for number, node in enumerate(attribution.nodes)
    )
    return ProfiledCall(
        by=call.by,
        clock="device" if on_gpu else "host",
        stopwatch_ms=min(call.stopwatch_ms),
        profiled_calls=len(call.stopwatch_ms),
        profiled_median_ms=profiled_median_ms,
        layers=layers,
        unattributed_ms=to_ms(self_ns[NOBODY]),
        unattributed_kernels=tuple(kernels[NOBODY]),
        idle_ms=to_ms(attribution.idle) if on_gpu else 0.0,
        total_ms=to_ms(attribution.total - attribution.head_start),
        head_start_ms=to_ms(attribution.head_start),
        host_ms=to_ms(attribution.returned),
        timeline=_timeline(attribution),
        phases=tuple(_phases(attribution, on_gpu)),
        labels=own_work.labels() if has_modules else (),  # Otherwise they are rows already.
    )


def _idle_charges(attribution: Attribution) -> IdleCharges:
    kernels = ((each.start, each.end, each.owner, each.launched) for each in attribution.kernels)
    return IdleCharges(kernels, attribution.head_start, attribution.total)


def _phases(attribution: Attribution, on_gpu: bool) -> Iterator[Phase]:
    """Ends a phase when the host has left it and its last kernel has run."""
    began, rest = 0, attribution.kernels
    for phase in attribution.phases:
        is_last = phase is attribution.phases[-1]
        own = [k for k in rest if is_last or _launched(k) < phase.end]
        rest = [k for k in rest if _launched(k) >= phase.end]
        end = attribution.total if is_last else max([began, phase.end, *(k.end for k in own)])
        idle = max(0.0, end - began - sum(kernel.share for kernel in own)) if on_gpu else 0.0
        unattributed = sum(kernel.share for kernel in own if kernel.owner == NOBODY)
        yield Phase(phase.id, phase.tokens, to_ms(end - began), to_ms(unattributed), to_ms(idle))
        began = end


def _launched(kernel: Kernel) -> int:
    return kernel.start if kernel.launched is None else kernel.launched


def _totals_by_owner(work: Sequence[tuple[int, str, float]]) -> dict[int, list[KernelTotal]]:
    calls: Counter[tuple[int, str]] = Counter()
    times: dict[tuple[int, str], float] = defaultdict(float)
    for owner, name, ns in work:
        calls[owner, name] += 1
        times[owner, name] += ns
    totals = defaultdict(list)
    for (owner, name), ns in sorted(times.items(), key=lambda item: -item[1]):
        totals[owner].append(KernelTotal(name[:LONGEST_NAME], calls[owner, name], to_ms(ns)))
    return totals


def _timeline(attribution: Attribution) -> Timeline:
    names: dict[str, int] = {}

    def index(name: str) -> int:
        return names.setdefault(name[:LONGEST_NAME], len(names))

    layers = [(s.start, s.end - s.start, s.owner) for s in attribution.frames]
    operators = [(s.start, s.end - s.start, s.owner, index(s.name)) for s in attribution.operators]
    kernels = [
        (k.start, k.end - k.start, k.owner, index(k.name), k.stream, k.launched)
        for k in attribution.kernels
    ]
    left_out = sum(max(0, len(rows) - MOST_SPANS) for rows in (layers, operators, kernels))
    return Timeline(
        longest_spans(layers),
        longest_spans(operators),
        longest_spans(kernels),
        tuple(names),
        left_out,
    )


def longest_spans(rows: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the rows that there is room for, in order of their start."""
    if len(rows) <= MOST_SPANS:
        return tuple(rows)
    longest = sorted(rows, key=lambda row: -row[1])[:MOST_SPANS]
    return tuple(sorted(longest, key=lambda row: row[0]))
