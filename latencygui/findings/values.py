"""Finds values that make timings unlike those of real data."""

from latencygui.findings.finding import Evidence, Finding
from latencygui.records.observations import BadValues, Padding
from latencygui.text.wording import times


def input_changed(evidence: Evidence) -> Finding | None:
    if not (changed := evidence.conditions.workload.changed_inputs):
        return None
    return Finding(
        "input-changed",
        "The model changes its input",
        f"A call writes to {' and '.join(changed)}, so a plain loop would time every later call "
        "on other data, or on a cache that has grown. We put the original back before each call.",
        "In your own loop, give each call a copy that is made outside the stopwatch.",
    )


def non_finite(evidence: Evidence) -> Finding | None:
    if weights := _find(evidence, "weights", "non-finite"):
        return Finding(
            "non-finite",
            "The weights hold inf or NaN",
            f"{_share(weights)} of the weights that we sampled are inf or NaN, so these timings "
            "are not those of real data.",
            "Check the checkpoint, and whether its values fit the dtype.",
        )
    if output := _find(evidence, "output", "non-finite"):
        return _bad_feedback(evidence, output, "non-finite", "blew up", "inf or NaN")
    return None


def denormals(evidence: Evidence) -> Finding | None:
    weights = _find(evidence, "weights", "denormal")
    if weights and evidence.conditions.device.computes_on_cpu:
        return Finding(
            "denormals",
            "Some weights are denormal",
            f"{_share(weights)} of the weights that we sampled are too small for a normal float. "
            "Many CPUs take far longer on such values, so these timings may not be those of real "
            "data.",
            "Set them to zero, or call torch.set_flush_denormal(True).",
        )
    if output := _find(evidence, "output", "denormal"):
        return _bad_feedback(evidence, output, "denormals", "decayed", "denormal")
    if output := _find(evidence, "output", "zero"):
        return _bad_feedback(evidence, output, "denormals", "decayed", "zero")
    return None


def _find(evidence: Evidence, where: str, kind: str) -> BadValues | None:
    seen = evidence.summary.observations.bad_values
    return next((each for each in seen if (each.where, each.kind) == (where, kind)), None)


def _bad_feedback(evidence: Evidence, bad: BadValues, id: str, verb: str, what: str) -> Finding:
    since = f"; it was sound after {bad.good_calls:,}" if bad.good_calls else ""
    return Finding(
        id,
        f"The fed-back output {verb}",
        f"After {bad.bad_calls:,} calls, {_share(bad)} of the output was {what}{since}. Later "
        "timings are not those of real data: hardware runs such values at another speed.",
        "Start from real data, rescale the output, or switch feedback off.",
        {"feedback": False},
        ((bad.good_calls, evidence.summary.iterations),),
    )


def _share(bad: BadValues) -> str:
    if bad.share >= 0.01:
        return f"{bad.share:.0%}"
    return "Under 1%" if bad.where == "weights" else "some"


def padding(evidence: Evidence) -> Finding | None:
    return mostly_padding(evidence.summary.observations.padding)


def mostly_padding(found: Padding | None) -> Finding | None:
    if found is None or found.tokens > found.positions / 2:
        return None
    advice = "Put texts of like length in one batch."
    if found.longest < found.length:
        advice = f'Pad only to the longest text ({found.longest:,}), with padding="longest".'
    return Finding(
        "padding",
        "The input is mostly padding",
        f"The attention mask shows {found.tokens:,} tokens in {found.positions:,} positions. The "
        f"other {1 - found.tokens / found.positions:.0%} go through every layer all the same.",
        advice,
    )


def slow_dtype(evidence: Evidence) -> Finding | None:
    speed, own = evidence.summary.observations.dtype_speed, evidence.conditions.workload.dtype
    if speed is None or speed.ratio < 1.5 or speed.share < 0.3:
        return None
    return Finding(
        "slow-dtype",
        f"{own} is slow on this device",
        f"Replayed here, its linear and convolution layers took {times(speed.ratio)} as long in "
        f"{own} as in {speed.other}. They are about {speed.share:.0%} of a call.",
        f"Run it in {speed.other} on this device.",
        {"dtype": speed.other},
    )
