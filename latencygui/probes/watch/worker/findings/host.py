"""Finds what loaders, threads, memory and the collector do to a script's passes."""

from collections.abc import Iterator

import numpy as np

from latencygui.findings.host import steady_growth
from latencygui.probes.watch.worker.findings.evidence import Evidence, at
from latencygui.probes.watch.worker.notes import Collection, WorkersStarted
from latencygui.records.observations import MemoryPoint
from latencygui.records.script import LineFinding
from latencygui.text.wording import byte_size, count, duration, times

NOTABLE_SHARE = 0.05
SLOW_FIRST_PASS_MS = 100.0


def workers_restart(evidence: Evidence) -> Iterator[LineFinding]:
    times_ms = evidence.tally.runs[0].samples.view()["call_ms"]
    for line, seen in evidence.sightings(WorkersStarted):
        again = sorted({number for number, _ in seen[1:] if number < len(times_ms)})
        if not again or evidence.share(line) < NOTABLE_SHARE:
            continue
        restart_ms, usual_ms = float(times_ms[again].mean()), float(np.median(times_ms))
        against = f", against a usual {duration(usual_ms)}" if restart_ms > 2 * usual_ms else ""
        yield at(
            line,
            "starved",
            "The loader's workers start again at each epoch",
            f"Its {count(seen[-1][1].workers, 'worker')} started {count(len(seen), 'time')}. A "
            f"pass with such a start took {duration(restart_ms)}{against}, and this line holds "
            f"{evidence.share(line):.0%} of all the time. Give the DataLoader "
            "persistent_workers=True, and make it once.",
        )


def oversubscribed(evidence: Evidence) -> Iterator[LineFinding]:
    threads, cores = evidence.watching.setup.threads, evidence.watching.cores
    on_cpu = [line for line, call in evidence.model_calls if call.device == "cpu"]
    if on_cpu and threads and cores and threads > cores:
        yield at(
            max(on_cpu, key=evidence.ms),
            "oversubscribed",
            f"{threads} threads share {count(cores, 'core')}",
            f"torch uses {threads} threads, but the script may use only {count(cores, 'core')}. "
            "Each operator then waits for threads that are not running. "
            f"Call torch.set_num_threads({cores}).",
        )


def memory_growth(evidence: Evidence) -> Iterator[LineFinding]:
    chosen = evidence.tally.candidate
    span_ns = chosen.ended_ns - chosen.first_ended_ns
    # The first quarter is left to caches and allocators.
    begin_ns = chosen.first_ended_ns + span_ns // 4
    during = [each for each in evidence.watching.memory if begin_ns < each.at_ns < chosen.ended_ns]
    if len(during) < 4 or chosen.passes < 20:
        return
    picked = [during[round(index * (len(during) - 1) / 3)] for index in range(4)]
    calls = [(each.at_ns - chosen.first_ended_ns) * chosen.passes // span_ns for each in picked]
    for is_host in (False, True):
        sizes = [each.host_bytes if is_host else each.gpu_bytes for each in picked]
        points = [MemoryPoint(at, size) for at, size in zip(calls, sizes, strict=True) if size]
        if len({each.calls for each in points}) == 4 and (rate := steady_growth(points, is_host)):
            grown = byte_size(points[-1].bytes - points[0].bytes)
            yield evidence.at_loop(
                "memory-growth",
                f"Memory grows by {byte_size(rate)} a pass",
                f"In about {points[-1].calls - points[0].calls:,} passes, "
                f"{'the process' if is_host else 'GPU memory'} grew steadily by {grown}. Look for "
                "a list or a sum that keeps a tensor from every pass, and detach() what you keep.",
            )


def gc_pause(evidence: Evidence) -> Iterator[LineFinding]:
    first, pass_ms = evidence.tally.offset + evidence.means.first, evidence.means.host_ms
    pauses = [
        (each.ms, line)
        for line, seen in evidence.sightings(Collection)
        for number, each in seen
        if number >= first and each.ms > 0.5 * pass_ms
    ]
    total_ms = sum(ms for ms, _ in pauses)
    if len(pauses) > 1 and total_ms > NOTABLE_SHARE * pass_ms * evidence.means.passes:
        longest_ms, line = max(pauses, key=lambda pause: pause[0])
        yield at(
            line,
            "gc-pause",
            f"The garbage collector stopped the script {count(len(pauses), 'time')}",
            f"Python collected garbage for {duration(total_ms)} in all, and once for "
            f"{duration(longest_ms)} at this line. A pass takes {duration(pass_ms)}. "
            "Call gc.freeze() once the model is loaded, so that collections skip its objects.",
        )


def first_call(evidence: Evidence) -> Iterator[LineFinding]:
    tally, steady_ms = evidence.tally, evidence.means.cost_ms
    first_ms = tally.candidate.first_ns / 1e6
    is_slow = first_ms > max(10 * steady_ms, steady_ms + SLOW_FIRST_PASS_MS)
    if not (is_slow and evidence.has_costs and (costs_ms := tally.first_costs_ms) is not None):
        return
    known = [each for each in evidence.statements if each.span < len(costs_ms)]
    extra_ms = {each: float(costs_ms[each.span]) - evidence.ms(each) for each in known}
    own_extra_ms = dict(extra_ms)
    for each in known:
        if each.parent is not None:
            own_extra_ms[evidence.statements[each.parent]] -= extra_ms[each]
    for line in sorted(known, key=own_extra_ms.__getitem__)[-1:]:
        took_ms = float(costs_ms[line.span])
        later_ms = tally.recent_costs_ms(line.span)[-evidence.means.passes :]
        # A line that is as slow again now and then, as when it saves, has no first-call cost.
        if later_ms.max(initial=0) < took_ms / 2:
            yield at(
                line,
                "first-call",
                f"The first pass took {duration(first_ms)}",
                f"That is {times(first_ms / steady_ms)} a steady pass. This line took "
                f"{duration(took_ms)} of it, and {duration(line.cost_ms)} later on. Leave it out "
                "of a benchmark; in a service, make one call at start-up.",
            )
