"""Runs the user's script and checks its stopwatches. It imports neither torch nor numpy.

A reading goes from `clocks`, `builtin_clocks` or `timeit_runs` to `readings`, which marks the GPU's
queue through `queues`. When the code that `rewriting` has changed subtracts two readings, `watcher`
has `verdict` judge their interval, and `timer_stats` keeps it. `supervisor` publishes what
`result_builder` makes of those.
"""

import os
from functools import partial
from pathlib import Path
from typing import NoReturn

from latencygui.probes.audit.worker.arithmetic import Arithmetic
from latencygui.probes.audit.worker.builtin_clocks import BuiltinClocks
from latencygui.probes.audit.worker.call_sites import SourceFile
from latencygui.probes.audit.worker.clocks import replace_clocks
from latencygui.probes.audit.worker.duration_parts import DurationParts
from latencygui.probes.audit.worker.first_call import FirstCalls
from latencygui.probes.audit.worker.handling import Handler
from latencygui.probes.audit.worker.loop_turns import LoopTurns
from latencygui.probes.audit.worker.readings import Readings
from latencygui.probes.audit.worker.result_builder import ResultBuilder
from latencygui.probes.audit.worker.rewriting.hook import Hook
from latencygui.probes.audit.worker.rewriting.places import Place
from latencygui.probes.audit.worker.supervisor import Supervisor
from latencygui.probes.audit.worker.timeit_runs import TimeitRuns
from latencygui.probes.audit.worker.torch_hooks import bind_masking, watch_torch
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
    readings, loops = Readings(source), LoopTurns()
    watcher = ClockWatcher(readings, FirstCalls(readings.call_sites, loops))
    builder = ResultBuilder(watcher, source.path, options.arguments, output)
    supervisor = Supervisor(context, watcher, builder)
    hook = Hook(readings, _handlers(watcher), loops)
    replace_clocks(readings.read)
    hook.install()
    TimeitRuns(readings, loops, watcher).install(hook)
    watch_torch(readings.queues)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=readings.switch_off)
    supervisor.start()
    context.pulse.beat(is_users_code=True)
    status, error = run_script(options, code, hook.rewrite)
    supervisor.end(status, error)


def _handlers(watcher: ClockWatcher) -> dict[Place, Handler]:
    parts, deferred = DurationParts(), watcher.readings.deferred
    return {
        Place.ARITHMETIC: Arithmetic(watcher, parts).bind,
        Place.CLOCK_CALL: BuiltinClocks(watcher.readings, watcher.pair).bind,
        Place.MASKING: partial(bind_masking, watcher.queues),
        Place.MEAN: watcher.first_calls.see_mean,
        Place.SECONDS: partial(parts.see, "seconds"),
        Place.MICROSECONDS: partial(parts.see, "microseconds"),
        Place.MADE: deferred.see_made,
        Place.DISCARDED: partial(deferred.see_made, is_discarded=True),
        Place.AWAITED: deferred.see_awaited,
        Place.RAN: deferred.see_run,
        Place.ITERATED: deferred.see_iterated,
        Place.STEPPED: partial(deferred.see_iterated, to_its_end=False),
    }
