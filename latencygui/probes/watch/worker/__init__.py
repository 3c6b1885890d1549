"""Runs the script with marks in a second process, and works out its passes in this one.

`inside/` runs there. Its marks come through `channel` to `script_process`. `tracks` turns them into
the passes of every `candidate`, `choosing` picks one, and `tally` makes samples and means of it.
`supervisor` sends those on, with what `result_builder` and `findings/` make of them.
"""

import os
from typing import NoReturn

from latencygui.records.errors import Failure
from latencygui.worker.probing.context import ProbeContext


def run(context: ProbeContext) -> NoReturn:
    # The script's process imports this package too, and must be the first to import numpy there.
    try:
        from latencygui.probes.watch.worker.supervisor import Supervisor
    except ModuleNotFoundError as error:
        cure = "Install it there, or name another environment with --python."
        raise Failure("usage", f"The watch needs {error.name} beside the script. {cure}") from error
    Supervisor(context).run()
    os._exit(0)
