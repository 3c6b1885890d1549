"""Finds why a side that should be faster than another is not, from what was measured of it."""

import math

from latencygui.probes.compare.result import LAUNCH_BOUND_IDLE, Comparison, Reason, SideResult
from latencygui.records.export_code import ONNX
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles, exports
from latencygui.text.wording import duration, times

NO_GAIN = 0.9  # A time above this share of another is no gain to speak of.
SMALL_SHARE = 0.3  # of a call
MOSTLY_OVERHEAD = 0.5
LARGE_SHARE = 0.8  # of a call
LARGE_LAYER_MS = 0.1  # Python is a small part of such a layer's call.
_GRAPHS = frozenset({"cuda-graph", "compile-reduce-overhead"})
_MATRIX_LAYERS = ("Linear", "Conv1d", "Conv2d", "Conv3d")
_BITS = {"int8": 8, "float16": 16, "bfloat16": 16, "float64": 64}
_SPEEDUP_DTYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


def precision_name(conditions: Conditions) -> str:
    """Returns the floating dtype that a side computes in, after its speed-ups."""
    names = (each.removeprefix("autocast-") for each in conditions.settings.speedups)
    return next(filter(None, map(_SPEEDUP_DTYPES.get, names)), conditions.workload.dtype)


def uses_onnx(conditions: Conditions) -> bool:
    return ONNX in conditions.settings.speedups or not conditions.model.runs_in_torch


def is_compiled(conditions: Conditions) -> bool:
    """Tells whether a side's settings or its file have it compiled, or run in ONNX Runtime."""
    return compiles(conditions.settings.speedups) or not conditions.shows_its_parts


def reasons_for(first: SideResult, side: SideResult, found: Comparison) -> tuple[Reason, ...]:
    """Looks at both sides, since the one that was meant to be faster may be the first."""
    if first.environment.place != side.environment.place:
        return ()
    reasons = []
    if found.verdict != "faster" and found.ratio > NO_GAIN:
        reasons.append(_why_not_faster(side, first))
    if found.verdict != "slower" and 1 / found.ratio > NO_GAIN:
        reasons.append(_why_not_faster(first, side))
    return tuple(filter(None, reasons))


def _why_not_faster(side: SideResult, other: SideResult) -> Reason | None:
    has_fewer_bits, is_alike = _bits(side) < _bits(other), _do_the_same_work(side, other)
    adds_compiler = is_alike and _has_compiler(side) and not _has_compiler(other)
    if side.conditions.device != other.conditions.device:
        return _from_devices(side, other) if adds_compiler or has_fewer_bits else None
    adds_graph = is_alike and _has_graph(side) and not _has_graph(other)
    if adds_graph and (reason := _from_full_gpu(side, other)):
        return reason
    if adds_compiler and (reason := _from_overheads(side, other)):
        return reason
    busy_ms, other_ms = side.busy_ms, other.busy_ms
    works_less = bool(busy_ms and other_ms and busy_ms < NO_GAIN * other_ms)
    is_launch_bound = busy_ms and busy_ms < (1 - LAUNCH_BOUND_IDLE) * side.latency_ms
    if is_launch_bound and (has_fewer_bits or works_less or adds_compiler):
        against = f", against {duration(other_ms)} for {other.name}" if other_ms else ""
        cure = "A larger batch" if _has_graph(side) else "A CUDA graph or a larger batch"
        return Reason(
            "launch-bound",
            side.name,
            f"The GPU is busy for only {duration(busy_ms)} of its {duration(side.latency_ms)}"
            f"{against}. Python sets the pace, so quicker kernels do not shorten the call. "
            f"{cure} would let them.",
        )
    if has_fewer_bits:
        return _from_replay(side)
    return _from_layers(side, other) if adds_compiler else None


def _from_devices(side: SideResult, other: SideResult) -> Reason | None:
    other_device = other.conditions.device
    if side.conditions.device.kind != "cpu" or other_device.computes_on_cpu:
        return None
    text = f"It runs on the CPU, and {other.name} on {other_device.label}."
    return Reason("other-device", side.name, text)


def _from_full_gpu(side: SideResult, other: SideResult) -> Reason | None:
    if not other.busy_ms or (share := min(1, other.busy_ms / other.latency_ms)) <= NO_GAIN:
        return None
    return Reason(
        "device-bound",
        side.name,
        f"The GPU is already busy for {share:.0%} of a call of {other.name}. "
        "A graph saves only the time in which it waits for Python.",
    )


def _from_overheads(side: SideResult, other: SideResult) -> Reason | None:
    conditions, found = side.conditions, side.overheads
    if uses_onnx(conditions) and not conditions.device.computes_on_cpu:
        text = "Its time includes copying its inputs to the GPU and its outputs back."
        return Reason("host-copies", side.name, f"{text} Those of {other.name} stay there.")
    if found is None:
        return None
    if (found.empty_call_ms or 0) >= SMALL_SHARE * side.latency_ms:
        return Reason(
            "fixed-cost",
            side.name,
            f"Its call of {duration(side.latency_ms)} is too short to gain: set up in the same "
            f"way, a model of one tiny operation takes {duration(found.empty_call_ms)}.",
        )
    if found.obstacle and found.graphs != 1 and not exports(conditions.settings.speedups):
        return Reason(
            "graph-breaks",
            side.name,
            f"torch.compile could not make one graph of it. It made {found.graphs}, and reported "
            f"“{found.obstacle}”. What no graph holds runs as before. "
            "TORCH_LOGS=graph_breaks,recompiles names the lines.",
        )
    return None


def _from_layers(side: SideResult, other: SideResult) -> Reason | None:
    layers = other.profile.layers if other.profile else ()
    matrix_ms = sum(
        each.self_ms
        for each in layers
        if each.type in _MATRIX_LAYERS and each.calls
        if each.self_ms / each.calls >= LARGE_LAYER_MS
    )
    if not matrix_ms or (share := matrix_ms / sum(x.self_ms for x in layers)) < LARGE_SHARE:
        return None
    return Reason(
        "library-kernels",
        side.name,
        f"Large linear and convolution layers are {share:.0%} of a call of {other.name}. torch "
        "already runs those in tuned kernels, so there is little to fuse, and little Python.",
    )


def _from_replay(side: SideResult) -> Reason | None:
    if not (found := side.precision):
        return None
    layers = "linear layers" if found.name == "int8" else "linear and convolution layers"
    if found.share is not None and found.share < SMALL_SHARE:
        share = f"only {found.share:.0%}" if found.share >= 0.01 else "under 1%"
        gaining = "int8 layers" if found.name == "int8" else "layers with weight matrices"
        text = f"Its {gaining} are {share} of a call, so {found.name} has little to speed up."
        return Reason("small-share", side.name, text)
    if found.ratio is None or found.ratio < NO_GAIN:
        return None
    replayed = (
        f"Replayed here, its {layers} took "
        f"{times(found.ratio)} as long in {found.name} as in float32."
    )
    if (found.overhead or 0) >= MOSTLY_OVERHEAD:
        return Reason(
            "tiny-layers",
            side.name,
            f"{replayed} They are too small for it, at about {found.weights:,} weights each: "
            "most of their time is a fixed cost, which an int8 layer of one weight has too.",
        )
    device = "CPU" if side.conditions.device.computes_on_cpu else "device"
    cause = f"For layers of these sizes, this {device} has no faster {found.name} kernels."
    return Reason("slow-dtype", side.name, f"{replayed} {cause}")


def _has_compiler(side: SideResult) -> bool:
    return bool(side.overheads) or is_compiled(side.conditions)


def _has_graph(side: SideResult) -> bool:
    return not _GRAPHS.isdisjoint(side.conditions.settings.speedups)


def _do_the_same_work(side: SideResult, other: SideResult) -> bool:
    """Tells two forms of one network. An export folds some of the parameters."""
    own, others = side.conditions, other.conditions
    is_as_large = math.isclose(own.model.parameters, others.model.parameters, rel_tol=0.1)
    return own.workload.has_shapes_of(others.workload) and is_as_large


def _bits(side: SideResult) -> int:
    return _BITS.get(side.precision.name if side.precision else precision_name(side.conditions), 32)
