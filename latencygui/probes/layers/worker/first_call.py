"""Works out what the first call paid for, layer by layer. It needs no torch."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from latencygui.probes.layers.arithmetic import to_ms
from latencygui.probes.layers.result import FirstCall, FirstCallLayer
from latencygui.probes.layers.worker.attribution import LAUNCH_KINDS, Attribution

# These match the names of CUDA's calls and of CUPTI's overhead records. The first match counts.
_CAUSES = {
    "profiler": re.compile("Buffer Request|Buffer Flush|Instrumentation|Resource"),
    "loading": re.compile("Loading|cuModule|cuLibrary|cuKernel|Func(Get|Set)Attribute|GetSymbol"),
    "allocation": re.compile("Malloc|cudaFree|HostAlloc|cuMem(Alloc|Create|Map|Free|SetAccess)"),
}


@dataclass(frozen=True)
class HostCost:
    """Holds a layer's own time on the host, and how many kernels it launched."""

    ms: float = 0.0
    ms_by_cause: dict[str, float] = field(default_factory=dict)
    kernels: int = 0
    convolves: bool = False


@dataclass(frozen=True)
class CallCosts:
    total_ms: float
    by_path: dict[str, HostCost]


def host_costs(attribution: Attribution, paths: Sequence[str]) -> CallCosts:
    operators = attribution.operators
    named: dict[int, Counter[str]] = defaultdict(Counter)
    in_operators: Counter[int] = Counter()
    for span in operators:
        in_operators[span.owner] += span.end - span.start
    reached = 0
    for start, end, cause in _named_stretches(attribution):
        start = max(start, reached)  # They nest, and each moment counts once.
        if end > start:
            owner, reached = attribution.owner_at(start), end
            named[owner][cause] += end - start
            before = bisect.bisect_right(operators, start, key=lambda span: span.start) - 1
            if before >= 0 and start < operators[before].end:
                in_operators[owner] -= end - start
    host = attribution.host_self_times()
    kernels = Counter(kernel.owner for kernel in attribution.kernels)
    convolving = {span.owner for span in operators if "conv" in span.name}
    costs = {}
    for owner, path in enumerate(paths):
        causes = {**named[owner], "operators": max(0, in_operators[owner])}
        causes["python"] = max(0, host[owner] - sum(causes.values()))
        ms_by_cause = {cause: to_ms(ns) for cause, ns in causes.items()}
        costs[path] = HostCost(to_ms(host[owner]), ms_by_cause, kernels[owner], owner in convolving)
    return CallCosts(to_ms(attribution.total), costs)


def beyond_steady(first: CallCosts, steady: CallCosts, may_autotune: bool) -> FirstCall:
    """Returns what each layer of the first call paid beyond what it pays in the steady state."""
    layers = []
    for path, cost in first.by_path.items():
        usual = steady.by_path.get(path, HostCost())
        extra = {key: ms - usual.ms_by_cause.get(key, 0) for key, ms in cost.ms_by_cause.items()}
        # cuDNN's trial runs show as kernels that later calls do not launch.
        if may_autotune and cost.convolves and cost.kernels > usual.kernels:
            extra["autotuning"] = extra.pop("operators")
        paid = sorted(extra.items(), key=lambda item: -item[1]) if cost.ms > usual.ms else []
        paid_ms = {cause: round(ms, 3) for cause, ms in paid if ms >= 0.001}
        steady_ms = usual.ms if path in steady.by_path else None
        layers.append(
            FirstCallLayer(path, cost.ms, steady_ms, cost.kernels, usual.kernels, paid_ms)
        )
    return FirstCall(first.total_ms, tuple(layers))


def _named_stretches(attribution: Attribution) -> list[tuple[int, int, str]]:
    """Returns start, end and cause of each stretch of the host's time whose cause is known."""
    stretches = []
    for event in attribution.events:
        is_our_launch = event.kind in LAUNCH_KINDS and event.thread == attribution.call.thread
        if is_our_launch or event.kind == "overhead":
            start, end = attribution.start_and_end(event)
            causes = (cause for cause, names in _CAUSES.items() if names.search(event.name))
            if 0 <= start < attribution.returned and (cause := next(causes, None)):
                stretches.append((start, end, cause))
    return sorted(stretches, key=lambda stretch: (stretch[0], -stretch[1]))
