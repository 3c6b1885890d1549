"""Runs the user's unchanged script and checks its stopwatches. Never imports torch itself."""

import os
from pathlib import Path
from typing import NoReturn

from latencygui.probes.audit.worker.script import Output, read_script, run_script
from latencygui.probes.audit.worker.supervisor import Supervisor
from latencygui.probes.audit.worker.watcher import Watcher
from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> NoReturn:
    options = context.options
    if options["folder"]:
        os.chdir(options["folder"])
    output = Output()
    source, code = read_script(Path(options["script"]).absolute())
    watcher = Watcher(source)
    supervisor = Supervisor(context, watcher, source.path, output)
    watcher.install()
    supervisor.start()
    context.pulse.beat(is_users_code=True)
    argv = [options["script"], *options["arguments"]]
    supervisor.end(*run_script(code, argv, watcher.hook.rewrite))
