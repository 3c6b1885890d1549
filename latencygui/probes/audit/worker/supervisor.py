"""Publishes the report while the script runs, and hands it in however the script ends."""

import _thread
import os
import platform
import sys
import threading
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NoReturn

from latencygui.probes.audit.worker.report import Report
from latencygui.probes.audit.worker.script import Output
from latencygui.probes.audit.worker.watcher import Watcher
from latencygui.records.errors import Failure
from latencygui.records.recording import Environment
from latencygui.records.version import VERSION
from latencygui.worker.probing.context import ProbeContext

TICK_S = 0.1
PUBLISH_EVERY_S = 1.0
LONGEST_DRAIN_S = 60.0
DRAIN_AFTER_STOP_S = 1.0  # the worker is killed soon after a stop


class Supervisor:
    def __init__(
        self, context: ProbeContext, watcher: Watcher, script: Path, output: Output
    ) -> None:
        self._context, self._watcher, self._script = context, watcher, script
        self._report = Report(watcher)
        self._output = output
        self._pid, self._exit = os.getpid(), os._exit
        self._reporting = threading.RLock()
        self._environment: Environment | None = None
        self._platform = platform.platform()

    def start(self) -> None:
        self._context.progress(f"Running {self._script.name}")
        self._context.publish(self._data("running"))
        os._exit = self.end  # type: ignore[assignment]
        _thread.start_new_thread(self._follow, ())  # a script may count or join threading's own

    def end(self, status: int, error: str | None = None) -> NoReturn:
        """From any thread. A child that the script forked only exits."""
        if os.getpid() != self._pid:
            self._exit(status)
        failure = None
        if error or status:
            how = f"failed with {error}" if error else f"ended with exit status {status}"
            text = f"{self._script.name} {how.rstrip('.')}. The audit covers what ran until then."
            failure = Failure("model-failed", text)
        self._hand_in("failed" if failure else "finished", status, failure)

    def _follow(self) -> None:
        watcher, published, published_at = self._watcher, (0, 0, 0, 0, 0), monotonic()
        while not self._context.should_stop:
            sleep(TICK_S)
            with watcher.queues.lock:
                watcher.settle()
            # We stay silent while the script does, so that --timeout can tell a hang.
            state = (
                sum(timer.count > 0 for timer in list(watcher.timers.values())),
                watcher.readings,
                watcher.intervals,
                self._output.size,
                len(sys.modules),
            )
            is_due = monotonic() - published_at > PUBLISH_EVERY_S
            if state != published and (is_due or state[0] != published[0]):
                published, published_at = state, monotonic()
                with self._reporting:
                    self._context.publish(self._data("running"))
        self._hand_in("stopped", None, None)

    def _hand_in(self, ending: str, status: int | None, failure: Failure | None) -> NoReturn:
        with self._reporting:
            self._watcher.switch_off()
            self._drain()
            self._context.conclude(self._data(ending, status), failure)
            self._exit(0)

    def _drain(self) -> None:
        """The script is over, so at last we may wait for the device."""
        queues, began = self._watcher.queues, monotonic()
        while True:
            with queues.lock:
                self._watcher.settle()
                limit_s = DRAIN_AFTER_STOP_S if self._context.should_stop else LONGEST_DRAIN_S
                if queues.is_settled or monotonic() - began > limit_s:
                    self._watcher.settle(for_good=True)
                    return
            sleep(0.002)

    def _data(self, ending: str, status: int | None = None) -> dict[str, Any]:
        self._describe()
        return {
            "script": str(self._script),
            "arguments": self._context.options["arguments"],
            "ending": ending,
            "exit_status": status,
            **self._report.build(),
            "output": self._output.tail(),
        }

    def _describe(self) -> None:
        torch = self._watcher.queues.torch
        environment = Environment(
            latencygui=VERSION,
            python=platform.python_version(),
            torch=str(torch.__version__) if torch else "",
            cuda=torch.version.cuda if torch else None,
            platform=self._platform,
        )
        if environment != self._environment:
            self._environment = environment
            self._context.describe(environment=environment)
