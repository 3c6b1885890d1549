"""The search for a speed-up. It runs each candidate in a second worker, which may be lost."""

from typing import Any

from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    if context.options.get("is_bench"):
        context.progress("Importing torch")
        from latencygui.probes.tune.worker.bench import serve

        return serve(context)
    from latencygui.probes.tune.worker.search import Search

    return Search(context).run()
