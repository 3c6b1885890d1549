"""From an attribution to the rows and the timeline of a result. Pure."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from latencygui.probes.layers.worker.attribution import NOBODY, Attribution

LONGEST_NAME = 160  # a C++ kernel's name can run to thousands of characters
MOST_SPANS = 20_000  # in each list of the timeline


def to_ms(ns: float) -> float:
    return round(ns / 1e6, 6)


def operator_paths(found: Attribution) -> list[str]:
    paths: list[str] = []
    for node in found.nodes:
        paths.append(node.name if node.parent == NOBODY else f"{paths[node.parent]}/{node.name}")
    return paths


def lay_out(found: Attribution, paths: Sequence[str], on_gpu: bool) -> dict[str, Any]:
    host = found.host_self()
    own: dict[int, float] = defaultdict(float) if on_gpu else host  # type: ignore[assignment]
    if on_gpu:
        work = [(k.owner, k.name, k.share) for k in found.kernels]
        for kernel in found.kernels:
            own[kernel.owner] += kernel.share
    else:
        work = [(span.owner, span.name, span.end - span.start) for span in found.operators]
    kernels = _group(work)
    totals = with_descendants(found, [own[number] for number in range(len(paths))])
    host_totals = with_descendants(found, [host[number] for number in range(len(paths))])
    layers = [
        {
            "path": paths[number],
            "type": "operator",
            "parent": None if node.parent == NOBODY else node.parent,
            "calls": node.calls,
            "self_ms": to_ms(own[number]),
            "total_ms": to_ms(totals[number]),
            "host_ms": to_ms(host_totals[number]),
            "output_shape": None,
            "parameters": None,
            "flops": None,
            "kernels": kernels.get(number, []),
        }
        for number, node in enumerate(found.nodes)
    ]
    return {
        "layers": layers,
        "unattributed_ms": to_ms(own[NOBODY]),
        "unattributed_kernels": kernels.get(NOBODY, []),
        "idle_ms": to_ms(found.idle) if on_gpu else 0.0,
        "total_ms": to_ms(found.total - found.head_start),
        "head_start_ms": to_ms(found.head_start),
        "host_ms": to_ms(found.returned),
        "timeline": _timeline(found),
    }


def with_descendants(found: Attribution, values: Sequence[Any]) -> list[Any]:
    totals = list(values)
    for number in reversed(range(len(totals))):
        if (parent := found.nodes[number].parent) != NOBODY:
            totals[parent] += totals[number]
    return totals


def _group(work: Sequence[tuple[int, str, float]]) -> dict[int, list[dict[str, Any]]]:
    calls: Counter[tuple[int, str]] = Counter()
    times: dict[tuple[int, str], float] = defaultdict(float)
    for owner, name, ns in work:
        calls[owner, name] += 1
        times[owner, name] += ns
    groups = defaultdict(list)
    for (owner, name), ns in sorted(times.items(), key=lambda item: -item[1]):
        entry = {"name": name[:LONGEST_NAME], "calls": calls[owner, name], "ms": to_ms(ns)}
        groups[owner].append(entry)
    return groups


def _timeline(found: Attribution) -> dict[str, Any]:
    """Rows of whole nanoseconds and of indices, to keep a recording small."""
    names: dict[str, int] = {}

    def index(name: str) -> int:
        return names.setdefault(name[:LONGEST_NAME], len(names))

    lists: dict[str, list[list[Any]]] = {
        "layers": [[s.start, s.end - s.start, s.owner] for s in found.frames],
        "operators": [[s.start, s.end - s.start, s.owner, index(s.name)] for s in found.operators],
        "kernels": [
            [k.start, k.end - k.start, k.owner, index(k.name), k.stream, k.launched]
            for k in found.kernels
        ],
    }
    left_out = sum(max(0, len(rows) - MOST_SPANS) for rows in lists.values())
    for key, rows in lists.items():
        if len(rows) > MOST_SPANS:
            longest = sorted(rows, key=lambda row: -row[1])[:MOST_SPANS]
            lists[key] = sorted(longest, key=lambda row: row[0])
    return {**lists, "names": list(names), "left_out": left_out}
