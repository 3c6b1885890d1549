"""Runs one probe at a time, and puts what it finds into the recording."""

from typing import Any

from latencygui.engine.busy_probing import BusyProbing
from latencygui.engine.current_recording import CurrentRecording
from latencygui.engine.hosts.base import Host
from latencygui.engine.hosts.workers import Workers
from latencygui.engine.measuring import Measuring
from latencygui.engine.probing import Probing
from latencygui.engine.received_files import ReceivedFiles
from latencygui.engine.script_runs import ScriptRuns
from latencygui.probes import PROBES
from latencygui.protocol.wire import Message
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.recording import Result
from latencygui.records.source import names_line


class CurrentProbe:
    def __init__(
        self, workers: Workers, current: CurrentRecording, measuring: Measuring, timeout_s: float
    ) -> None:
        self.probing: Probing | None = None
        self.failed: Probing | None = None  # the last one that did
        self.was_stopped = False  # The last one was.
        self.files: ReceivedFiles | None = None  # of the last one that made any
        self._workers, self._current, self._measuring = workers, current, measuring
        self._timeout_s = timeout_s
        self._script_runs: ScriptRuns | None = None

    @property
    def times_passes(self) -> bool:
        return self._script_runs is not None

    @property
    def is_for_busy_time(self) -> bool:
        return isinstance(self.probing, BusyProbing)

    @property
    def result(self) -> Result | None:
        """Returns the result so far, for the probe's tab."""
        return self.probing.result if self.probing and not self.is_for_busy_time else None

    def start(self, kind: str, options: Any, request: ModelRequest | None) -> None:
        measuring = self._measuring
        self.end()
        measuring.yield_device()
        self.probing = Probing(kind, request, measuring.settings, options, self._timeout_s)
        if PROBES[kind].times_passes:
            measuring.forget_model()
            self._script_runs = ScriptRuns(self._current)

    def start_for_busy_time(self, was_asked: bool) -> None:
        run = self._current.recording.runs[-1]
        self.probing = BusyProbing(self._measuring, run, self._timeout_s, was_asked)

    def profile_if_needed(self) -> None:
        """Gets the busy time of a run that has ended by itself, if it lacks one."""
        request, reports = self._measuring.request, self._current.autosave.reports
        if self.probing or not (request and reports and reports[-1].summary.latency):
            return
        # Loading a line means running its script again, which is for the user to ask.
        can_load = request.source != LIVE_SOURCE and not names_line(request.source)
        if can_load and reports[-1].summary.needs_profiler:
            self.start_for_busy_time(was_asked=False)

    def advance(self) -> None:
        """Begins, watches or ends the probe. No run may have the device."""
        if not (probing := self.probing):
            return
        if probing.host is None and not probing.is_over:
            # These stay so if there is no worker to be had.
            script_runs, self.probing, self._script_runs = self._script_runs, None, None
            self._measuring.free_gpu()
            probing.begin(self._workers.start_throwaway)
            self.probing, self._script_runs = probing, script_runs
        probing.watch()
        if probing.is_over:
            self.end()
        elif self._script_runs:
            self._script_runs.refresh(probing.result)

    def receive(self, host: Host, message: Message) -> None:
        if self.probing and host is self.probing.host:
            self.probing.receive(message)
            if self._script_runs:
                self._script_runs.receive(message)

    def end(self) -> None:
        probing, self.probing = self.probing, None
        script_runs, self._script_runs = self._script_runs, None
        if probing is None:
            return
        probing.end("stopped")
        self.was_stopped = probing.result.outcome == "stopped"
        if isinstance(probing, BusyProbing):
            self._current.autosave.revise(probing.run.number)
            if probing.failure and probing.was_asked:  # Otherwise the run stands without it.
                self._measuring.report(probing.failure)
            return
        if failure := probing.failure:
            self.failed = probing
            request = probing.request if failure.id == "needs-trust" else None
            self._measuring.report(failure, request)
        if script_runs:
            script_runs.end(probing.result)
        elif probing.result.data:
            self._current.add_result(probing.result)
            if probing.files.has_any and probing.result.outcome == "finished":
                self.files, probing.files.result_data = probing.files, probing.result.data
