"""Times two or more sides against the first.

The verdict comes from this process, which never runs a profiler. First call, memory and layers
follow, each side's from a fresh process. Sides that are all recordings need no torch.
"""

from dataclasses import replace

from latencygui.probes.compare.result import CompareResult
from latencygui.probes.compare.spec import CompareSpec
from latencygui.probes.compare.worker.verdict import conclude
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext


def loads_model(context: ProbeContext) -> bool:
    return from_plain(CompareSpec, context.options).child_side is not None


def run(context: ProbeContext) -> CompareResult | None:
    spec = from_plain(CompareSpec, context.options)
    recorded = [replace(side.recorded, name=side.name) for side in spec.sides if side.recorded]
    if recorded and len(recorded) == len(spec.sides):
        context.describe(recorded[0].conditions, recorded[0].environment)
        return conclude(recorded, took_turns=False, notes=spec.notes)
    context.progress("Importing torch")
    from latencygui.probes.compare.worker import comparison_run, side_process

    if spec.child_side:
        side_process.serve(context, spec.child_side)
        return None
    return comparison_run.ComparisonRun(context, spec).run()
