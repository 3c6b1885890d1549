"""Finds why a side that should be faster than another is not, from what was measured of it."""

from latencygui.probes.compare.result import LAUNCH_BOUND_IDLE, Comparison, Reason, SideResult
from latencygui.records.recording import Conditions
from latencygui.text.wording import duration, times

NO_GAIN = 0.9  # A time above this share of another is no gain to speak of.
SMALL_SHARE = 0.3  # of a call
MOSTLY_OVERHEAD = 0.5
_BITS = {"int8": 8, "float16": 16, "bfloat16": 16, "float64": 64}
_SPEEDUP_DTYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


def precision_name(conditions: Conditions) -> str:
    """Returns the floating dtype that a side computes in, after its speed-ups."""
    names = (each.removeprefix("autocast-") for each in conditions.settings.speedups)
    return next(filter(None, map(_SPEEDUP_DTYPES.get, names)), conditions.workload.dtype)


def reasons_for(first: SideResult, side: SideResult, found: Comparison) -> tuple[Reason, ...]:
    """Looks at both sides, since the one that was meant to be faster may be the first."""
    is_same_machine = first.environment.place == side.environment.place
    if first.conditions.device != side.conditions.device or not is_same_machine:
        return ()
    reasons = []
    if found.verdict != "faster" and found.ratio > NO_GAIN:
        reasons.append(_why_not_faster(side, first))
    if found.verdict != "slower" and 1 / found.ratio > NO_GAIN:
        reasons.append(_why_not_faster(first, side))
    return tuple(filter(None, reasons))


def _why_not_faster(side: SideResult, other: SideResult) -> Reason | None:
    has_fewer_bits = _bits(side) < _bits(other)
    busy_ms, other_ms = side.busy_ms, other.busy_ms
    works_less = bool(busy_ms and other_ms and busy_ms < NO_GAIN * other_ms)
    is_launch_bound = busy_ms and busy_ms < (1 - LAUNCH_BOUND_IDLE) * side.latency_ms
    if is_launch_bound and (has_fewer_bits or works_less):
        against = f", against {duration(other_ms)} for {other.name}" if other_ms else ""
        return Reason(
            "launch-bound",
            side.name,
            f"The GPU is busy for only {duration(busy_ms)} of its {duration(side.latency_ms)}"
            f"{against}. Python sets the pace, so quicker kernels do not shorten the call. "
            "A CUDA graph or a larger batch would let them.",
        )
    return _from_replay(side) if has_fewer_bits else None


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


def _bits(side: SideResult) -> int:
    return _BITS.get(side.precision.name if side.precision else precision_name(side.conditions), 32)
