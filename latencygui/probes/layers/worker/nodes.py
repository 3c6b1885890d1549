"""Divides a call in ONNX Runtime among the graph's nodes, from that runtime's own profiler."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from latencygui.probes.layers.result import KernelTotal, Layer, ProfiledCall, Timeline
from latencygui.probes.layers.worker.layout import MOST_SPANS, longest_spans
from latencygui.records.plain import Json

NOTE = (
    "These are the nodes that ran, after ONNX Runtime fused and renamed those of the graph. "
    "Its profiler counts whole microseconds, and its own time between nodes is unattributed."
)

_Key = tuple[int | None, str]  # a node's parent and name


def divide_among_nodes(events: Sequence[Json], warm_up_calls: int) -> ProfiledCall:
    """Returns the quickest call after the warm-up. The events' times are in microseconds."""
    calls = [each for each in events if each["name"] == "model_run"][warm_up_calls:]
    call = min(calls, key=lambda each: each["dur"])
    began, total_us = call["ts"], max(call["dur"], 1)
    timed = (each for each in events if each["name"].endswith("_kernel_time"))
    inside = (each for each in timed if began <= each["ts"] < began + total_us)

    numbers: dict[_Key, int] = {}
    runs: defaultdict[int, list[Json]] = defaultdict(list)
    children_us: Counter[int | None] = Counter()
    spans: list[tuple[int, int, int]] = []
    around: list[tuple[int, int]] = []  # the end and number of each If or Loop that is running
    for event in sorted(inside, key=lambda each: (each["ts"], -each["dur"])):
        while around and around[-1][0] <= event["ts"]:
            around.pop()
        parent = around[-1][1] if around else None
        name = event["name"].removesuffix("_kernel_time")
        number = numbers.setdefault((parent, name), len(numbers))
        around.append((event["ts"] + event["dur"], number))
        runs[number].append(event)
        children_us[parent] += event["dur"]
        spans.append(((event["ts"] - began) * 1000, event["dur"] * 1000, number))

    return ProfiledCall(
        by="node",
        clock="host",
        stopwatch_ms=total_us / 1e3,
        profiled_calls=len(calls),
        profiled_median_ms=statistics.median(each["dur"] for each in calls) / 1e3,
        layers=tuple(_layer(key, runs[at], children_us[at]) for key, at in numbers.items()),
        unattributed_ms=max(0, total_us - children_us[None]) / 1e3,
        unattributed_kernels=(),
        idle_ms=0.0,
        total_ms=total_us / 1e3,
        host_ms=total_us / 1e3,
        timeline=Timeline(longest_spans(spans), (), (), (), max(0, len(spans) - MOST_SPANS)),
    )


def _layer(key: _Key, runs: list[Json], children_us: int) -> Layer:
    facts, total_us = runs[0]["args"], sum(each["dur"] for each in runs)
    shapes = (shape for each in facts.get("output_type_shape", ()) for shape in each.values())
    shape, self_ms = next(shapes, None), max(0, total_us - children_us) / 1e3
    return Layer(
        path=key[1],
        type=facts["op_name"],
        parent=key[0],
        calls=len(runs),
        self_ms=self_ms,
        total_ms=total_us / 1e3,
        output_shape=None if shape is None else tuple(shape),
        kernels=(KernelTotal(facts["op_name"], len(runs), self_ms),),
    )
