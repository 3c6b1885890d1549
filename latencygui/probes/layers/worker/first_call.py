"""What the first call paid for, layer by layer. Pure."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from latencygui.probes.layers.worker.attribution import LAUNCH_KINDS, Attribution, Event
from latencygui.probes.layers.worker.layout import to_ms

# By the names of CUDA's calls and of CUPTI's overhead records. The first match counts.
_CAUSES = {
    "profiler": re.compile("Buffer Request|Buffer Flush|Instrumentation|Resource"),
    "loading": re.compile("Loading|cuModule|cuLibrary|cuKernel|Func(Get|Set)Attribute|GetSymbol"),
    "allocation": re.compile("Malloc|cudaFree|HostAlloc|cuMem(Alloc|Create|Map|Free|SetAccess)"),
}


def host_costs(
    found: Attribution, events: Sequence[Event], paths: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """For each path: its own host time in ms, split by cause, and its kernels."""
    named: dict[int, Counter[str]] = defaultdict(Counter)
    inside: Counter[int] = Counter()
    for span in found.operators:
        inside[span.owner] += span.end - span.start
    convolving = {span.owner for span in found.operators if "conv" in span.name}
    starts = [span.start for span in found.operators]
    reached = 0
    for start, end, cause in _named_stretches(found, events):
        start = max(start, reached)  # they nest, and each moment counts once
        if end > start:
            owner, reached = found.owner_at(start), end
            named[owner][cause] += end - start
            before = bisect.bisect_right(starts, start) - 1
            if before >= 0 and start < found.operators[before].end:
                inside[owner] -= end - start
    host, kernels = found.host_self(), Counter(kernel.owner for kernel in found.kernels)
    costs = {}
    for owner, path in enumerate(paths):
        causes = {**named[owner], "operators": max(0, inside[owner])}
        causes["python"] = max(0, host[owner] - sum(causes.values()))
        costs[path] = {
            "ms": to_ms(host[owner]),
            "causes": {cause: to_ms(ns) for cause, ns in causes.items()},
            "kernels": kernels[owner],
            "convolves": owner in convolving,
        }
    return costs


def compare(
    first: dict[str, dict[str, Any]], steady: dict[str, dict[str, Any]], may_autotune: bool
) -> list[dict[str, Any]]:
    """One row for each layer of the first call, with what it paid beyond the steady state."""
    rows = []
    for path, cost in first.items():
        usual = steady.get(path, {"ms": None, "causes": {}, "kernels": 0})
        extra = {cause: ms - usual["causes"].get(cause, 0) for cause, ms in cost["causes"].items()}
        # cuDNN's trial runs show as kernels that later calls do not launch.
        if may_autotune and cost["convolves"] and cost["kernels"] > usual["kernels"]:
            extra["autotuning"] = extra.pop("operators")
        paid = sorted(extra.items(), key=lambda item: -item[1])
        if cost["ms"] <= (usual["ms"] or 0):
            paid = []
        rows.append(
            {
                "path": path,
                "first_ms": cost["ms"],
                "steady_ms": usual["ms"],
                "first_kernels": cost["kernels"],
                "steady_kernels": usual["kernels"],
                "paid_ms": {cause: round(ms, 3) for cause, ms in paid if ms >= 0.001},
            }
        )
    return rows


def _named_stretches(found: Attribution, events: Sequence[Event]) -> list[tuple[int, int, str]]:
    stretches = []
    for event in events:
        kind = event.get("cat")
        if kind == "overhead" or (kind in LAUNCH_KINDS and event["tid"] == found.call["tid"]):
            start, end = found.since_start(event)
            causes = (cause for cause, names in _CAUSES.items() if names.search(event["name"]))
            if 0 <= start < found.returned and (cause := next(causes, None)):
                stretches.append((start, end, cause))
    return sorted(stretches, key=lambda stretch: (stretch[0], -stretch[1]))
