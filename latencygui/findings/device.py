"""Finds what the device is doing, or waiting for."""

import re
import statistics

from latencygui.findings.finding import Evidence, Finding
from latencygui.records.observations import Machine, SyncSite
from latencygui.text.wording import count, duration, times

FEWEST_LOOKS = 2
FALLEN_CLOCK = 0.95


def launch_bound(evidence: Evidence) -> Finding | None:
    summary, inspection = evidence.summary, evidence.summary.observations.inspection
    busy, cost = summary.busy_ms, evidence.cost_ms
    if inspection is None or busy is None or cost is None:
        return None
    # We use both, so that neither an idle gap nor a pass during warm-up is taken for launching.
    least = min(cost, inspection.usual_ms)
    if busy > 0.7 * least or least - busy < 0.05:
        return None
    title = f"The GPU {'mostly' if busy < cost / 2 else 'often'} waits for Python"
    figures = (
        f"The GPU is busy for only {duration(busy)} of a call's {evidence.cost_text}. For the rest "
        "it waits for the host to launch the next kernel."
    )
    if summary.observations.profiled_busy_ms:
        # Such a call may wait for the GPU, so more work is not free, and a graph may not hold it.
        cure = (
            "Layers shows whose Python that is. Tune tries a CUDA graph, if one can hold the call."
        )
        return Finding("launch-bound", title, f"{figures} So a faster GPU helps little.", cure)
    conditions = evidence.conditions
    settings = conditions.settings
    # A graph records no gradients, and its replays would not see a cache that the model grows.
    can_capture = conditions.model.runs_in_torch and conditions.device.kind == "cuda"
    can_capture &= not (settings.grad or settings.speedups or conditions.workload.changed_inputs)
    return Finding(
        "launch-bound",
        title,
        f"{figures} So a faster GPU will not help, and a larger batch is nearly free until it "
        "fills that wait.",
        "Replay the call as a CUDA graph. Tune writes that code, and checks the outputs.",
        {"speedups": ("cuda-graph",)} if can_capture else {},
    )


def sync_in_model(evidence: Evidence) -> Finding | None:
    inspection = evidence.summary.observations.inspection
    if inspection is None or not inspection.sync_sites:
        return None
    sites = inspection.sync_sites
    more = f"; and {count(len(sites) - 3, 'more line')}" if len(sites) > 3 else ""
    return Finding(
        "sync-in-model",
        "The model waits for the GPU inside its call",
        f"Each call stops {count(sum(site.count for site in sites), 'time')} until the GPU has "
        f"caught up: {'; '.join(map(_describe_site, sites[:3]))}{more}. The GPU then stands idle "
        "until Python launches more.",
        "Use torch.where for a boolean mask, keep .item() and .cpu() out of forward, and make "
        "constant tensors once with register_buffer.",
    )


def _describe_site(site: SyncSite) -> str:
    if not site.file:
        return "inside torch or compiled code"
    *outside, in_package = re.split(r"(?:site|dist)-packages[/\\]", site.file)
    if outside:  # A library's whole path and its code would bury the finding.
        return f"{in_package}:{site.line}"
    return f"{site.file}:{site.line}" + (f" ({site.code})" if site.code else "")


def side_stream(evidence: Evidence) -> Finding | None:
    summary, inspection = evidence.summary, evidence.summary.observations.inspection
    if inspection is None or not inspection.events_miss_work:
        return None
    # Waiting for our turn on a shared GPU also falls outside the events.
    if summary.conditions.device.kind != "cuda" or summary.observations.machine.shared:
        return None
    return Finding(
        "side-stream",
        "CUDA events miss some of this work",
        f"Events read {duration(inspection.event_ms)} where a synchronized stopwatch reads "
        f"{duration(inspection.usual_ms)}. The model leaves work on another stream, and events "
        "see only their own. The true cost shown is the synchronized time.",
        "Time it with torch.cuda.synchronize(), or end forward with "
        "torch.cuda.current_stream().wait_stream(other).",
        {} if summary.conditions.settings.synchronize else {"synchronize": True},
    )


def idle_penalty(evidence: Evidence) -> Finding | None:
    summary, inspection = evidence.summary, evidence.summary.observations.inspection
    gap_ms, latency = summary.conditions.settings.idle_ms, summary.latency
    if not gap_ms or inspection is None or latency is None or latency.low is None:
        return None
    busy_loop_ms = inspection.event_ms if latency.source == "events" else inspection.usual_ms
    if not busy_loop_ms or summary.levels or len(summary.early_ms) < 2:
        return None
    # The calls before the pass count too, or the gap would be blamed when a model gets slower.
    least_ms = min(latency.low, statistics.median(summary.early_ms[1:20]))
    if least_ms < max(1.15 * busy_loop_ms, busy_loop_ms + 0.02):
        return None
    machine = summary.observations.machine
    cause = "The likely cause is the host, whose cores sleep in the gap and wake with cold caches."
    if summary.conditions.device.kind == "cuda":
        if not machine.clock_mhz or not machine.top_clock_mhz:
            cause = "The GPU's clock could not be read, so the cause may be the GPU or the host."
        elif _clock_fell(machine):
            cause = f"The GPU's clock fell to {_describe_clock(machine)}."
        else:
            cause = f"The GPU's clock did not fall ({_describe_clock(machine)}). {cause}"
    return Finding(
        "idle-penalty",
        f"A call after a gap takes {times(latency.median / busy_loop_ms)} as long",
        f"After {gap_ms:g} ms of idling a call takes {duration(latency.median)}, against "
        f"{duration(busy_loop_ms)} back to back. {cause}",
        "If your requests come with gaps, quote this figure and not the back-to-back one.",
        {"idle_ms": 0.0},
    )


def throttled(evidence: Evidence) -> Finding | None:
    machine = evidence.summary.observations.machine
    if not _in_most_looks(machine.throttled, machine) or not _clock_fell(machine):
        return None
    return Finding(
        "throttled",
        "The GPU is being slowed down",
        f"In {machine.throttled} of {machine.looks} readings the GPU reported that "
        f"{machine.throttle_reason}. Its clock averaged {_describe_clock(machine)}.",
        "These figures are those of sustained load; a short burst will be faster. "
        "nvidia-smi -q -d PERFORMANCE,POWER shows the limits.",
    )


def device_shared(evidence: Evidence) -> Finding | None:
    machine, conditions = evidence.summary.observations.machine, evidence.conditions
    if _in_most_looks(machine.shared, machine):
        return Finding(
            "device-shared",
            "Something else is using this GPU",
            f"In {machine.shared} of {machine.looks} readings another process was computing on "
            "it. They take turns, so these times include the other's work.",
            "Find it with nvidia-smi, and measure again when the GPU is free.",
        )
    others, cores, threads = machine.other_cores, conditions.cores, conditions.settings.threads
    if others is None or not cores or not threads or machine.looks < FEWEST_LOOKS:
        return None
    if others < max(0, cores - threads) + 0.3:
        return None
    spare = max(1, int(cores - others))
    return Finding(
        "device-shared",
        "Something else is using these cores",
        f"Other programs kept {others:.1f} of the {count(cores, 'core')} busy, while torch wanted "
        f"{threads}. These times include waiting for a core.",
        "Measure again when the machine is quiet, or with fewer threads.",
        {"threads": spare} if spare < threads else {},
    )


def _in_most_looks(looks: int, machine: Machine) -> bool:
    return looks >= max(FEWEST_LOOKS, machine.looks / 2)


def _clock_fell(machine: Machine) -> bool:
    return (machine.clock_mhz or 0) < FALLEN_CLOCK * (machine.top_clock_mhz or 0)


def _describe_clock(machine: Machine) -> str:
    return f"{machine.clock_mhz:,.0f} of {machine.top_clock_mhz:,.0f} MHz"
