"""Finds what Python, its threads and its memory do to a run."""

from collections.abc import Sequence
from itertools import pairwise

from latencygui.findings.finding import Evidence, Finding
from latencygui.records.observations import Interruption, MemoryPoint
from latencygui.text.page_faults import KEEP_MEMORY, paging_text
from latencygui.text.wording import byte_size, count, duration

MEMORY_POINTS = 4
SMALLEST_PAGE_BYTES = 4096


def oversubscribed(evidence: Evidence) -> Finding | None:
    conditions = evidence.conditions
    threads, cores = conditions.settings.threads, conditions.cores
    if not (conditions.device.computes_on_cpu and threads and cores and threads > cores):
        return None
    return Finding(
        "oversubscribed",
        f"{threads} threads share {count(cores, 'core')}",
        f"torch uses {threads} threads, but this process's affinity or container quota allows "
        f"{count(cores, 'core')}. Each operator then waits for threads that are not running.",
        f"Call torch.set_num_threads({cores}).",
        {"threads": cores},
    )


def gc_pause(evidence: Evidence) -> Finding | None:
    if not (slowed := _slowed_by("gc", evidence)):
        return None
    return Finding(
        "gc-pause",
        f"The garbage collector slowed {count(len(slowed), 'call')}",
        f"Python collected garbage inside {_describe_iterations(slowed)}, for up to "
        f"{duration(max(each.ms for each, _ in slowed))}. The slowest of those calls took "
        f"{duration(max(ms for _, ms in slowed))}.",
        "Call gc.freeze() once the model is loaded, so that collections skip its objects.",
        iterations=tuple((each.iteration, each.iteration + 1) for each, _ in slowed),
    )


def recompile(evidence: Evidence) -> Finding | None:
    if not (slowed := _slowed_by("recompile", evidence)):
        return None
    varies = evidence.conditions.settings.vary_shapes > 1
    return Finding(
        "recompile",
        f"torch.compile compiled again in {count(len(slowed), 'call')}",
        f"It compiled again in {_describe_iterations(slowed)}, which took "
        f"{duration(sum(ms for _, ms in slowed))} in all. It does that when a shape or a Python "
        "value differs from those it has seen.",
        "Run with TORCH_LOGS=recompiles to see which; for shapes, pass dynamic=True.",
        {"vary_shapes": 0} if varies else {},
        tuple((each.iteration, each.iteration + 1) for each, _ in slowed),
    )


def _slowed_by(kind: str, evidence: Evidence) -> list[tuple[Interruption, float]]:
    """Returns each call that this kind of interruption slowed, once, with the call's time."""
    slowed = evidence.summary.slowed
    if kind == "gc":  # Compiling makes garbage, and is then the cause that counts.
        compiled = {each.iteration for each, _ in slowed if each.kind == "recompile"}
        slowed = tuple((each, ms) for each, ms in slowed if each.iteration not in compiled)
    return list({each.iteration: (each, ms) for each, ms in slowed if each.kind == kind}.values())


def _describe_iterations(slowed: list[tuple[Interruption, float]]) -> str:
    numbers = ", ".join(str(each.iteration) for each, _ in slowed[:5])
    more = f" and {len(slowed) - 5} more" if len(slowed) > 5 else ""
    return f"{'iterations' if len(slowed) > 1 else 'iteration'} {numbers}{more}"


def steady_growth(points: Sequence[MemoryPoint], on_host: bool) -> float | None:
    """Returns the bytes gained with each call, if that is notable and the same throughout."""
    grown = points[-1].bytes - points[0].bytes
    per_call = grown / (points[-1].calls - points[0].calls)
    # A process's size also moves with its allocator, and with our own samples.
    least_grown, least_per_call = (16e6, 1000) if on_host else (1e5, 256)
    rates = [(b.bytes - a.bytes) / (b.calls - a.calls) for a, b in pairwise(points)]
    is_steady = all(per_call / 2 < rate < per_call * 2 for rate in rates)
    return per_call if is_steady and grown >= least_grown and per_call >= least_per_call else None


def memory_growth(evidence: Evidence) -> Finding | None:
    conditions = evidence.conditions
    settings, on_host = conditions.settings, conditions.device.computes_on_cpu
    points = [p for p in evidence.summary.observations.memory if p.calls >= settings.vary_shapes]
    points = points[-MEMORY_POINTS:]
    if len(points) < MEMORY_POINTS or not (per_call := steady_growth(points, on_host)):
        return None
    grown = points[-1].bytes - points[0].bytes
    cause = "Something keeps a tensor from every call."
    advice = "Look for a list or a cache that forward appends to."
    if settings.grad:
        cause = "With gradients on, an output that is kept or fed back holds its whole history."
        advice = "Run the model under torch.no_grad(), or detach() what you keep."
    return Finding(
        "memory-growth",
        f"Memory grows by {byte_size(per_call)} a call",
        f"From call {points[0].calls:,} to call {points[-1].calls:,}, "
        f"{'the process' if on_host else 'device memory'} grew by {byte_size(grown)}: "
        f"{byte_size(per_call)} a call. {cause}",
        advice,
        {"grad": False} if settings.grad else {},
    )


def page_faults(evidence: Evidence) -> Finding | None:
    summary = evidence.summary
    points = summary.observations.memory[-3:]
    counts = [point.usage for point in points if point.usage]
    # In our own process, the counts hold our work too.
    if len(counts) < 3 or summary.conditions.in_process:
        return None
    # It must show twice running, unlike warm-up or the separate pass. A leak faults too, but grows.
    earlier, latest = counts[1] - counts[0], counts[2] - counts[1]
    is_kept = points[2].bytes - points[1].bytes > latest.faults * SMALLEST_PAGE_BYTES / 2
    if not (earlier.paging and (paging := latest.paging)) or is_kept:
        return None
    return Finding(
        "page-faults",
        "Each call gets its memory from the system again",
        f"From call {points[1].calls:,} to call {points[2].calls:,}, page faults slowed the model: "
        f"{paging_text(paging)}. glibc gives large freed tensors back, so the next call faults "
        "their pages in again. That cost can differ from one process to the next.",
        f"To keep the memory, start your program, and this one, with {KEEP_MEMORY}.",
        iterations=((points[0].calls, points[2].calls),),
    )


def not_steady(evidence: Evidence) -> Finding | None:
    if (levels := evidence.summary.levels) is None:
        return None
    first, second = duration(levels.first_ms), duration(levels.second_ms)
    if levels.alternates:
        return Finding(
            "not-steady",
            f"Calls take either {first} or {second}",
            f"{1 - levels.share:.0%} of calls take about {first} and {levels.share:.0%} about "
            f"{second}. The median is one of the two, and hides the other.",
            "Quote both, and look for a branch, a cache or a periodic job in the model.",
        )
    return Finding(
        "not-steady",
        f"The cost moved from {first} to {second}",
        f"Stretches of this run took from {first} to {second} a call, so a median depends on when "
        "you measure. Heat, other programs or the model's own state can do that.",
        "Measure for longer on a quiet machine, and quote the range.",
    )
