"""Runs the user's script and checks its stopwatches. It imports neither torch nor numpy.

A reading goes from `clocks` to `watcher`, which marks the GPU's queue through `queues`. When the
code that `arithmetic` has rewritten subtracts two readings, `verdict` judges their interval and
`timer_stats` keeps it. `supervisor` publishes what `result_builder` makes of those.
"""

from pathlib import Path
from typing import NoReturn

from latencygui.probes.audit.worker.call_sites import SourceFile
from latencygui.probes.audit.worker.result_builder import ResultBuilder
from latencygui.probes.audit.worker.supervisor import Supervisor
from latencygui.probes.audit.worker.watcher import ClockWatcher
from latencygui.records.plain import from_plain
from latencygui.records.script import Script
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.script.output import CapturedOutput
from latencygui.worker.script.running import prepare_script, run_script


def run(context: ProbeContext) -> NoReturn:
    options = from_plain(Script, context.options)
    output = CapturedOutput()
    code = prepare_script(options)
    source = SourceFile(Path(options.script).absolute())
    watcher = ClockWatcher(source)
    builder = ResultBuilder(watcher, source.path, options.arguments, output)
    supervisor = Supervisor(context, watcher, builder)
    watcher.install()
    supervisor.start()
    context.pulse.beat(is_users_code=True)
    status, error = run_script(options, code, watcher.hook.rewrite)
    supervisor.end(status, error)
