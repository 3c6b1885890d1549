"""Runs the search for a speed-up. The candidates are in a child, since one may crash or hang."""

from latencygui.probes.tune.result import TuneResult
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.orders import Order
from latencygui.probes.tune.worker.search import Search
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.scratch import scratch_folder


def loads_model(context: ProbeContext) -> bool:
    return from_plain(TuneSpec, context.options).is_child


def run(context: ProbeContext) -> TuneResult | None:
    spec = from_plain(TuneSpec, context.options)
    if not spec.is_child:
        with scratch_folder() as folder:
            return Search(context, spec, folder).run()
    context.progress("Importing torch")
    from latencygui.probes.tune.worker.bench import Bench
    from latencygui.probes.tune.worker.request_bench import RequestBench

    bench = (RequestBench if context.settings.generate else Bench)(context, spec)
    context.publish(bench.measure_baseline())
    for command in context.commands:
        context.publish(bench.attempt(from_plain(Order, command)))
    return None
