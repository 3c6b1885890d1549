"""Measures a cold start in fresh processes."""

from latencygui.probes.coldstart.result import to_json
from latencygui.records.plain import Json
from latencygui.worker.probing.context import ProbeContext


def loads_model(context: ProbeContext) -> bool:
    return True


def run(context: ProbeContext) -> Json | None:
    context.progress("Importing torch")
    from latencygui.probes.coldstart.worker.measuring import measure

    cold_start = measure(context)
    return to_json(cold_start) if cold_start else None
