"""Sends the passes and the result while the script runs, and concludes however it ends."""

import os
import platform
import queue
import threading
from pathlib import PurePath
from time import monotonic, perf_counter_ns

from latencygui.probes.watch.result import Ending
from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.result_builder import build_result, missing_loop, span_names
from latencygui.probes.watch.worker.script_process import MOST_AT_ONCE, ScriptProcess
from latencygui.probes.watch.worker.tally import Tally
from latencygui.probes.watch.worker.watching import Watching
from latencygui.protocol.exits import KILLED, describe_exit, has_crashed
from latencygui.protocol.run_messages import RunSender
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.records.recording import Environment
from latencygui.records.version import VERSION
from latencygui.worker.machine import cpu_name, how_reached
from latencygui.worker.probing.context import ProbeContext

TICK_S = 0.05
PUBLISH_EVERY_S = 0.4
STOP_GRACE_S = 30.0  # The script may be saving its work.
_KEPT = "What was measured until then is kept."


class Supervisor:
    def __init__(self, context: ProbeContext) -> None:
        options = from_plain(WatchOptions, context.options)
        self._context, self._name = context, PurePath(options.script.script).name
        self._watching = Watching(layout.Channel(context.ring_path), options)
        self._script = ScriptProcess(self._watching.channel, options)
        self._changes: queue.SimpleQueue[WatchOptions] = queue.SimpleQueue()
        self._sender, self._sent_tally = RunSender(context.send), self._watching.tally
        self._environment: Environment | None = None
        self._life, self._alive_at, self._publish_at = (0, 0), monotonic(), 0.0
        self._kill_at: float | None = None
        self._is_stopped = False
        self._first_loop = options.loop  # A wrong one that is picked later must not end the script.
        self._failure: Failure | None = None

    def run(self) -> None:
        self._context.progress(f"Running {self._name}")
        if hasattr(os, "nice"):
            os.nice(5)  # Where cores are few, the script comes first.
        threading.Thread(target=self._listen, daemon=True).start()
        is_behind = False
        while (status := self._script.wait(0 if is_behind else TICK_S)) is None:
            is_behind = self._read(has_ended=False)
            self._watching.lighten_marks()
            self._send_passes()
            self._steer()
            if monotonic() >= self._publish_at:
                began = monotonic()
                self._describe()
                self._context.publish(build_result(self._watching, self._output, "running", None))
                self._publish_at = began + max(PUBLISH_EVERY_S, 50 * (monotonic() - began))
        self._conclude(status)

    @property
    def _output(self) -> str:
        return self._script.output.tail() if self._script.output else ""

    def _listen(self) -> None:
        for command in self._context.commands:
            self._changes.put(from_plain(WatchOptions, command["options"]))

    def _read(self, has_ended: bool) -> bool:
        """Takes in the next marks, and tells whether more are waiting."""
        marks, notes = self._script.take(has_ended)
        self._watching.take(marks, notes)
        self._watching.update_pass()
        self._context.pulse.beat()
        return len(marks) > MOST_AT_ONCE // 2

    def _send_passes(self) -> None:
        tally: Tally | None = self._watching.tally
        if tally is not self._sent_tally:
            self._sent_tally, self._publish_at = tally, 0.0
            self._sender.start_again()
        if tally and tally.unsent_spans:
            self._sender.send(tally.runs, tally.unsent_spans, span_names(self._watching))
            tally.unsent_spans.clear()

    def _steer(self) -> None:
        watching, now = self._watching, monotonic()
        while not self._changes.empty():
            watching.change(self._changes.get())
            self._publish_at = 0.0
        life = (watching.tracks.marks, self._script.output.size if self._script.output else 0)
        if life != self._life:
            self._life, self._alive_at = life, now
        if self._kill_at is None:
            self._is_stopped = self._context.should_stop or watching.has_had_enough
            if now - self._alive_at > self._context.timeout_s:
                text = f"{self._place()} took over {self._context.timeout_s:.4g} s."
                self._failure = Failure("timeout", f"{text} If it is only slow, raise --timeout.")
            elif watching.options.loop == self._first_loop and (
                refusal := missing_loop(watching, is_final=False)
            ):
                self._failure = Failure("usage", refusal)
            if self._is_stopped or self._failure:
                watching.channel.controls[layout.STOP] = 1
                self._kill_at = now + (1 if self._failure else STOP_GRACE_S)
                self._context.progress(f"Waiting for {self._name} to end. Stop again to kill it")
        elif now > self._kill_at:
            self._script.kill()
        if self._context.should_stop:
            self._context.send({"type": "stopping"})

    def _place(self) -> str:
        sources = self._watching.sources
        for site in self._watching.tracks.running_sites()[:1]:
            return f"{PurePath(sources.file_of(site).path).name}:{sources.sites[site].line}"
        return self._name

    def _conclude(self, status: int) -> None:
        watching, ended_ns = self._watching, perf_counter_ns()
        while self._read(has_ended=True):
            pass
        failure = self._failure or self._explain(status)
        watching.tracks.close_all(ended_ns)
        if not watching.sources.files and failure and failure.is_bad_input:
            raise failure
        watching.update_pass(has_ended=True)
        if failure is None and (text := missing_loop(watching, is_final=True)):
            failure = None if self._is_stopped else Failure("usage", text)
        self._send_passes()
        self._describe()
        ending: Ending = "stopped" if self._is_stopped else "failed" if failure else "finished"
        exit_status = None if self._kill_at else status
        self._context.conclude(build_result(watching, self._output, ending, exit_status), failure)

    def _explain(self, status: int) -> Failure | None:
        ended, files = self._watching.ended, self._watching.sources.files
        if self._is_stopped or not status:
            return None
        if ended and ended.refusal:
            return Failure(ended.refusal, ended.error or "")
        if has_crashed(status):
            how = "was killed, as when memory runs out," if status == KILLED else "crashed"
            text = f"{self._name} {how} at {self._place()}: {describe_exit(status)}. {_KEPT}"
            return Failure("worker-died", text)
        if not files and self._watching.options.script.is_module:
            said = (ended and ended.error) or self._output.strip() or "see Python's message"
            text = f"Could not run the module {self._name} ({said}). Check its name and folder."
            return Failure("unreadable", text)
        error = ended and ended.error
        how = f"failed with {error}" if error else f"ended with exit status {status}"
        return Failure("model-failed", f"{self._name} {how.rstrip('.')}. {_KEPT}")

    def _describe(self) -> None:
        setup, known = self._watching.setup, self._environment
        if known is None or known.torch != setup.torch:
            self._environment = Environment(
                latencygui=VERSION,
                python=platform.python_version(),
                torch=setup.torch,
                cuda=setup.cuda,
                platform=platform.platform(),
                cpu=cpu_name(),
                cores=self._watching.cores,
                **how_reached(),
            )
            self._context.describe(environment=self._environment)
