"""Chooses which loop or function is the pass."""

from collections.abc import Collection

from latencygui.probes.watch.worker.candidate import Candidate

SHORTEST_INNER_PASS_NS = 200_000
MODEL_WEIGHT = 20  # A loop that calls a model beats one that reads a camera or sleeps beside it.
LEAST_SHARE_OF_SCRIPT = 0.01
SURE_AFTER_NS = 1_000_000_000  # A shorter loop with no model may be only the script's set-up.
STICKINESS = 1.2  # Two loops that take turns to lead would start the plot again each time.


def choose_pass(
    candidates: Collection[Candidate], is_off: memoryview, chosen: Candidate | None
) -> Candidate | None:
    """Finds the innermost loop that holds most of the time, or else a repeated function."""

    def can_be_pass(each: Candidate) -> bool:
        is_repeated = each.passes >= 2 and each.site.kind in ("loop", "function")
        return is_repeated and not (is_off[each.number] and _is_quick(each))

    def weight(each: Candidate) -> float:
        is_kept = chosen is not None and (each is chosen or chosen in each.inner_ns)
        bonus = (MODEL_WEIGHT if each.calls_model else 1) * (STICKINESS if is_kept else 1)
        return each.steady_ns * bonus

    if (best := max(filter(can_be_pass, candidates), key=weight, default=None)) is None:
        return None
    passed = {best}
    while best.outer and can_be_pass(best.outer) and best.outer not in passed:
        passed.add(best := best.outer)
    generators = {each.number for each in candidates if each.site.kind == "generator"}
    while True:
        inner = [
            each
            for each, ns in best.inner_ns.items()
            if 2 * ns > best.total_ns
            and can_be_pass(each)
            and each.passes > best.passes
            and not _is_quick(each)
            and each.calls_model >= best.calls_model
            and each.site.function not in generators  # Its turns are the outer loop's items.
        ]
        if not inner:
            return best
        best = max(inner, key=lambda each: each.total_ns)


def whole_script(candidates: Collection[Candidate]) -> Candidate | None:
    modules = (each for each in candidates if each.site.kind == "module" and each.passes)
    return max(modules, key=lambda each: each.total_ns, default=None)


def is_incidental(chosen: Candidate, script: Candidate) -> bool:
    """Tells whether this is beside the point of the script, as a loop that prints a result is."""
    is_brief = chosen.total_ns < min(LEAST_SHARE_OF_SCRIPT * script.total_ns, SURE_AFTER_NS)
    return is_brief and not chosen.calls_model


def _is_quick(candidate: Candidate) -> bool:
    return candidate.steady_ns < SHORTEST_INNER_PASS_NS * (candidate.passes - 1)
