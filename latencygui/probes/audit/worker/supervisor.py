"""Publishes the result while the script runs, and hands it in however the script ends."""

import _thread
import os
import platform
import sys
import threading
from time import monotonic, sleep
from typing import NoReturn

from latencygui.probes.audit.result import to_json
from latencygui.probes.audit.worker.result_builder import ResultBuilder
from latencygui.probes.audit.worker.watcher import ClockWatcher
from latencygui.records.errors import Failure
from latencygui.records.recording import Environment
from latencygui.records.version import VERSION
from latencygui.worker.machine import how_reached
from latencygui.worker.probing.context import ProbeContext

TICK_S = 0.1
PUBLISH_EVERY_S = 1.0
LONGEST_DRAIN_S = 60.0
DRAIN_AFTER_STOP_S = 1.0  # The worker is killed soon after a stop.


class Supervisor:
    def __init__(
        self, context: ProbeContext, watcher: ClockWatcher, builder: ResultBuilder
    ) -> None:
        self._context, self._watcher, self._builder = context, watcher, builder
        self._pid, self._exit = os.getpid(), os._exit
        self._reporting = threading.RLock()
        self._environment: Environment | None = None
        self._platform = platform.platform()

    def start(self) -> None:
        self._context.progress(f"Running {self._builder.script.name}")
        self._publish()
        os._exit = self.end  # type: ignore[assignment]
        # A script may count or join the threads that `threading` knows of.
        _thread.start_new_thread(self._publish_until_stopped, ())

    def end(self, status: int, error: str | None = None) -> NoReturn:
        """Hands in the result and exits, from any thread. A forked child only exits."""
        if os.getpid() != self._pid:
            self._exit(status)
        failure = None
        if error or status:
            how = f"failed with {error}" if error else f"ended with exit status {status}"
            text = f"{self._builder.script.name} {how.rstrip('.')}."
            failure = Failure("model-failed", f"{text} The audit covers what ran until then.")
        self._hand_in("failed" if failure else "finished", status, failure)

    def _publish_until_stopped(self) -> None:
        watcher, published, published_at = self._watcher, (0, 0, 0, 0, 0), monotonic()
        while not self._context.should_stop:
            sleep(TICK_S)
            with watcher.queues.lock:
                watcher.settle()
            # We stay silent while the script does, so that --timeout can tell a hang.
            state = (
                sum(timer.count > 0 for timer in list(watcher.timers.values())),
                watcher.readings.count,
                watcher.intervals,
                self._builder.output.size,
                len(sys.modules),
            )
            is_due = monotonic() - published_at > PUBLISH_EVERY_S
            if state != published and (is_due or state[0] != published[0]):
                published, published_at = state, monotonic()
                self._publish()
        self._hand_in("stopped", None, None)

    def _hand_in(self, ending: str, status: int | None, failure: Failure | None) -> NoReturn:
        with self._reporting:
            self._watcher.readings.switch_off()
            self._drain()
            self._send_environment()
            self._context.conclude(to_json(self._builder.build(ending, status)), failure)
            self._exit(0)

    def _drain(self) -> None:
        """Waits for the device, which is allowed only now that the script is over."""
        queues, began = self._watcher.queues, monotonic()
        while True:
            with queues.lock:
                self._watcher.settle()
                limit_s = DRAIN_AFTER_STOP_S if self._context.should_stop else LONGEST_DRAIN_S
                if queues.is_settled or monotonic() - began > limit_s:
                    self._watcher.settle(give_up=True)
                    return
            sleep(0.002)

    def _publish(self) -> None:
        with self._reporting:
            self._send_environment()
            self._context.publish(to_json(self._builder.build("running")))

    def _send_environment(self) -> None:
        torch = self._watcher.queues.torch
        environment = Environment(
            latencygui=VERSION,
            python=platform.python_version(),
            torch=str(torch.__version__) if torch else "",
            cuda=torch.version.cuda if torch else None,
            platform=self._platform,
            **how_reached(),
        )
        if environment != self._environment:
            self._environment = environment
            self._context.describe(environment=environment)
