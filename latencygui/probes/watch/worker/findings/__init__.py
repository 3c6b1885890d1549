"""Lists the watch's rules. Each says why at a line, and stays quiet if it lacks the evidence."""

from latencygui.probes.watch.worker.findings import gpu, host, models
from latencygui.probes.watch.worker.findings.evidence import Evidence
from latencygui.records.script import LineFinding

RULES = (
    models.model_on_cpu,
    models.built_in_loop,
    models.train_mode,
    models.grad_left_on,
    gpu.new_thread,
    host.workers_restart,
    gpu.starved,
    gpu.slow_upload,
    models.recompiles,
    gpu.autotunes,
    gpu.absorbs_wait,
    host.oversubscribed,
    host.memory_growth,
    host.gc_pause,
    host.first_call,
)


def find_all(evidence: Evidence) -> tuple[LineFinding, ...]:
    found: dict[tuple[str, str, int], LineFinding] = {}
    for finding in (each for rule in RULES for each in rule(evidence)):
        found.setdefault((finding.id, finding.file, finding.line), finding)
    return tuple(found.values())
