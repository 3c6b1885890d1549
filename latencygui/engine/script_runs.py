"""Keeps the passes of a script in the recording as they come, with the result so far."""

import time

from latencygui.engine.current_recording import CurrentRecording
from latencygui.protocol.run_messages import grow_runs
from latencygui.protocol.wire import Message
from latencygui.records.recording import Result

KEEP_RESULT_EVERY_S = 2.0


class ScriptRuns:
    def __init__(self, current: CurrentRecording) -> None:
        current.begin_script()
        self._autosave = current.autosave
        self._keep_at = 0.0

    def receive(self, message: Message) -> None:
        if message["type"] == "runs-withdrawn":
            self._autosave.withdraw_runs()
            self._keep_at = 0.0
        elif message["type"] == "run-grown":
            recording = self._autosave.recording
            grow_runs(recording.runs, message)
            recording.model = recording.runs[0].conditions.model

    def refresh(self, result: Result) -> None:
        if time.monotonic() >= self._keep_at and self._keep(result):
            self._keep_at = time.monotonic() + KEEP_RESULT_EVERY_S
        self._autosave.refresh()

    def end(self, result: Result) -> None:
        if self._keep(result):
            self._autosave.recording.runs[-1].outcome = result.outcome
        self._autosave.refresh(now=True)

    def _keep(self, result: Result) -> bool:
        """Puts the result in, once there is a pass, so that a broken script replaces no file."""
        recording = self._autosave.recording
        if recording.runs:
            recording.environment = result.environment
            recording.results[:] = [result] if result.data else []
        return bool(recording.runs)
