"""The search for a speed-up. It runs each candidate in a second worker, which may be lost."""

from __future__ import annotations

from typing import Any

from latencygui.worker.probes.context import ProbeContext


def run(context: ProbeContext) -> dict[str, Any]:
    if context.options.get("is_bench"):
        context.progress("Importing torch")
        from latencygui.worker.probes.tune.bench import serve

        return serve(context)
    from latencygui.worker.probes.tune.search import Search

    return Search(context).run()
