"""Finds why a run's first calls are slow."""

import numpy as np

from latencygui.findings.finding import Evidence, Finding
from latencygui.records.speedups import exports
from latencygui.stats.steady import margin_of_mean
from latencygui.text.wording import count, duration, times


def first_call(evidence: Evidence) -> Finding | None:
    first = _slow_first_call_ms(evidence)
    conditions = evidence.conditions
    if not conditions.cold or first is None or evidence.cost_ms is None:
        return None
    causes = "allocates memory and sets up its operators"
    if conditions.device.kind == "cuda":
        tuning = "times cuDNN's algorithms" if conditions.is_on("cudnn_benchmark") else "plans"
        causes = f"loads libraries and kernels, allocates memory and {tuning} for each layer"
    if exports(conditions.settings.speedups):
        causes = "builds the export and loads it"
    return Finding(
        "first-call",
        f"The first call took {duration(first)}",
        f"The first call took {duration(first)}, {times(first / evidence.cost_ms)} the steady "
        f"{evidence.cost_text}. It {causes}, once.",
        "Leave it out of a benchmark; in a service, make one call at start-up.",
        iterations=((0, 1),),
    )


def new_thread(evidence: Evidence) -> Finding | None:
    first = _slow_first_call_ms(evidence)
    conditions = evidence.conditions
    if not conditions.new_thread or conditions.cold or first is None:
        return None
    cause = "planned each layer again"
    if conditions.is_on("cudnn_benchmark"):
        cause = "timed its algorithms for each layer"
    return Finding(
        "new-thread",
        f"This run's first call took {duration(first)}",
        f"cuDNN keeps its plans per thread, so we moved the loop to a fresh one. There cuDNN "
        f"{cause}, and the whole call took {duration(first)}, against {evidence.cost_text} "
        "afterwards. The thread's own set-up is part of that, and is our cost, not yours.",
        "In your own code, set cudnn.benchmark before the first call: later it changes nothing.",
        iterations=((0, 1),),
    )


def slow_warmup(evidence: Evidence) -> Finding | None:
    summary, cost = evidence.summary, evidence.cost_ms
    if not summary.conditions.cold or not cost or summary.conditions.settings.vary_shapes > 1:
        return None
    explained = {each.iteration for each in summary.observations.interruptions if each.ms > cost}
    # On a noisy machine later calls are as slow; one of them may be a stray.
    usual_spike_ms = sorted((0, 0, *summary.early_ms[10:]))[-2]
    slow = [
        (index, ms)
        for index, ms in enumerate(summary.early_ms[1:3], start=1)
        if ms > max(2 * cost, cost + 1, 1.25 * usual_spike_ms) and index not in explained
    ]
    if not slow or summary.iterations < 10:
        return None
    quick = (index for index, ms in enumerate(summary.early_ms) if ms < 1.25 * cost)
    settled = next((index for index in quick if index > slow[-1][0]), None)
    ordinals = {1: "second", 2: "third"}
    which = " and ".join(f"the {ordinals[index]} call took {duration(ms)}" for index, ms in slow)
    return Finding(
        "slow-warmup",
        "One call is not enough to warm up",
        f"{which[0].upper()}{which[1:]}, against a steady {evidence.cost_text}. It settles "
        f"{f'at iteration {settled}' if settled else 'only later'}. TorchScript and CUDA graphs "
        "do this: they watch the first calls, and optimise on the next.",
        f"Make {count(settled or summary.warmup_iterations, 'call')} before you time or serve it.",
        iterations=((1, settled or summary.warmup_iterations),),
    )


def autotune(evidence: Evidence) -> Finding | None:
    summary, inspection = evidence.summary, evidence.summary.observations.inspection
    tuning = inspection.tuning if inspection else None
    if not tuning or tuning.per_shape_ms < max(5, evidence.cost_ms or 0):
        return None
    gains, shapes = np.array(tuning.gains_ms), max(1, summary.conditions.settings.vary_shapes)
    gain = float(gains.mean())
    payback = "saves nothing that we can measure, so it never breaks even"
    advice = "Set torch.backends.cudnn.benchmark = False for this model."
    if gain > margin_of_mean(gains):
        calls = count(int(np.ceil(tuning.per_shape_ms / gain)), "call")
        payback = f"saves {duration(gain)} a call, so it breaks even after {calls} of a shape"
        advice = "Keep it on only if your shapes repeat that often."
    per_shape, first = duration(tuning.per_shape_ms), _slow_first_call_ms(evidence)
    title, once = f"cudnn.benchmark costs {per_shape} a shape", ""
    if first and (rest_ms := first - tuning.per_shape_ms - (evidence.cost_ms or 0)) > 0.2 * first:
        title += ", after a slower first call"
        once = (
            f" The first call's {duration(first)} is that, and {duration(rest_ms)} of set-up "
            "that later shapes do not pay, such as loading kernels."
        )
    return Finding(
        "autotune",
        title,
        f"cuDNN spends {per_shape} trying algorithms on each new input shape"
        f"{f', and this run has {shapes}' if shapes > 1 else ''}.{once} Tuning {payback}.",
        advice,
        {"cudnn_benchmark": False},
        ((0, shapes),) if first or shapes > 1 else (),
    )


def _slow_first_call_ms(evidence: Evidence) -> float | None:
    summary, cost = evidence.summary, evidence.cost_ms
    first = max(summary.first_call_ms or 0.0, summary.first_call_true_ms or 0.0)
    return first if cost and first > max(2 * cost, cost + 1) else None
