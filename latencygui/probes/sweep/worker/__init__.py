"""Runs a sweep. The model is in a child, so a value that kills a process costs only that value."""

from latencygui.probes.sweep.result import SweepResult
from latencygui.probes.sweep.spec import SweepSpec, check_request
from latencygui.probes.sweep.worker.supervisor import News, Supervisor
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext


def loads_model(context: ProbeContext) -> bool:
    return from_plain(SweepSpec, context.options).is_child


def run(context: ProbeContext) -> SweepResult | News:
    spec = from_plain(SweepSpec, context.options)
    if not spec.is_child:
        check_request(spec.over, context.settings)
        return Supervisor(context, spec).run()
    context.progress("Importing torch")
    from latencygui.probes.sweep.worker.measurement import Measurement

    return Measurement(context, spec).run()
