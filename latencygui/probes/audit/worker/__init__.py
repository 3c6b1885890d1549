"""Runs the user's script and checks its stopwatches. It imports neither torch nor numpy.

A reading goes from `clocks` to `watcher`, which marks the GPU's queue through `queues`. When the
code that `arithmetic` has rewritten subtracts two readings, `verdict` judges their interval and
`timer_stats` keeps it. `supervisor` publishes what `result_builder` makes of those.
"""

import os
from pathlib import Path
from typing import NoReturn

from latencygui.probes.audit.spec import AuditOptions
from latencygui.probes.audit.worker.result_builder import ResultBuilder
from latencygui.probes.audit.worker.script import CapturedOutput, read_script, run_script
from latencygui.probes.audit.worker.supervisor import Supervisor
from latencygui.probes.audit.worker.watcher import ClockWatcher
from latencygui.records.plain import from_plain
from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> NoReturn:
    options = from_plain(AuditOptions, context.options)
    if options.folder:
        os.chdir(options.folder)
    output = CapturedOutput()
    source, code = read_script(Path(options.script).absolute())
    watcher = ClockWatcher(source)
    builder = ResultBuilder(watcher, source.path, options.arguments, output)
    supervisor = Supervisor(context, watcher, builder)
    watcher.install()
    supervisor.start()
    context.pulse.beat(is_users_code=True)
    status, error = run_script(code, [options.script, *options.arguments], watcher.hook.rewrite)
    supervisor.end(status, error)
