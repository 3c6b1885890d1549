"""Runs a loader in a fresh interpreter that imports nothing of ours, and times it from outside."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from latencygui.probes.coldstart.result import ProcessTimes
from latencygui.probes.coldstart.spec import PHASES
from latencygui.probes.coldstart.worker.trial_script import (
    PHASE_MARK,
    TrialReport,
    timed_script,
    warm_up_script,
)
from latencygui.protocol.exits import describe_exit
from latencygui.records.model import Workload
from latencygui.records.plain import from_plain
from latencygui.worker.probing.child import Cancelled
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.loader_script import Loader

LOG_TAIL = 8000


class TrialFailed(Exception):
    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(_first_line(reason))
        self.log = log


@dataclass(frozen=True)
class Trial:
    times: ProcessTimes
    second_call_ms: float | None
    report: TrialReport
    outputs: list[Any]
    log: str


class TrialRunner:
    def __init__(self, folder: Path, context: ProbeContext) -> None:
        self._folder, self._context = folder, context
        self._changes_input = False  # If so, a second call would be timed on other data.

    def warm_up(self, usual: Loader, remedies: Mapping[str, Loader], workload: Workload) -> Trial:
        """Runs the untimed process, which logs its imports and makes the remedies' files."""
        script = warm_up_script(usual, remedies, workload, self._folder)
        return self._run(script, ["-X", "importtime"], limit_s=None)

    def conversion_error(self, remedy: str) -> str:
        """Says why the untimed process could not make this remedy's file, if it could not."""
        try:
            return _first_line(json.loads((self._folder / remedy).read_text()) or "")
        except (OSError, ValueError):
            return "the process died"

    def run(self, loader: Loader, limit_s: float | None = None) -> Trial:
        return self._run(timed_script(loader, self._folder), [], limit_s)

    def _run(self, script: str, python_flags: list[str], limit_s: float | None) -> Trial:
        script_file, report_file = self._folder / "cold_start_trial.py", self._folder / "report"
        script_file.write_text(script, encoding="utf-8")
        report_file.unlink(missing_ok=True)
        arguments = self._context.request.script_arguments if self._context.request else ()
        command = [sys.executable, *python_flags, str(script_file), *arguments]
        launched, answered, status, log = self._launch(command, limit_s)
        if answered is None or not report_file.exists():
            raise _failure(status, log)
        report = from_plain(TrialReport, json.loads(report_file.read_text()))
        phases_ms, began = dict.fromkeys(PHASES, 0.0), {"python": launched}
        for phase, stamp in report.stamps:
            # perf_counter is one clock for the whole system since Python 3.10.
            phases_ms[phase] = (stamp - began.setdefault(phase, stamp)) / 1e6
        times = ProcessTimes((answered - launched) / 1e6, phases_ms)
        self._changes_input |= report.changes_input
        second_call_ms = None if self._changes_input else report.second_call_ms
        outputs = torch.load(self._folder / "outputs", weights_only=True)
        return Trial(times, second_call_ms, report, outputs, log)

    def _launch(
        self, command: list[str], limit_s: float | None
    ) -> tuple[int, int | None, int, str]:
        """Returns when it was launched and when it answered, its exit status, and its log."""
        answers: list[int] = []
        with tempfile.TemporaryFile() as log:
            launched = time.perf_counter_ns()
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._context.environment,
                cwd=self._context.folder,
            )

            def listen() -> None:
                assert process.stdout is not None
                stamps = 0
                with process.stdout:
                    while block := os.read(process.stdout.fileno(), 4096):
                        if b"\0" in block:
                            answers.append(time.perf_counter_ns())
                        # --timeout is for each phase of the usual loader after torch's import.
                        stamps += block.count(1)
                        self._context.pulse.beat(stamps >= 2 and not answers and limit_s is None)

            listener = threading.Thread(target=listen, daemon=True)
            listener.start()
            try:
                self._wait(process, limit_s)
            finally:
                process.kill()
                process.wait()
            listener.join(0 if answers else 1)  # A child of the model may keep the pipe open.
            self._context.pulse.beat()
            log.seek(0)
            printed = log.read().decode(errors="replace")
        return launched, answers[0] if answers else None, process.returncode, printed

    def _wait(self, process: subprocess.Popen[bytes], limit_s: float | None) -> None:
        began = time.monotonic()
        while process.poll() is None:
            if self._context.should_stop:
                raise Cancelled
            if limit_s is not None and time.monotonic() - began > limit_s:
                raise TrialFailed(f"no result after {limit_s:.0f} s")
            time.sleep(0.05)


def _failure(status: int, log: str) -> TrialFailed:
    lines = [x for x in log.splitlines() if x and not x.startswith(("import time:", PHASE_MARK))]
    starts = [at for at, line in enumerate(lines) if line.startswith("Traceback (most recent")]
    reason = f"its process ended with {describe_exit(status)}"
    if status == 1 and starts:
        reason = next((line for line in lines[starts[-1] + 1 :] if not line[0].isspace()), reason)
    return TrialFailed(reason, "\n".join(lines)[-LOG_TAIL:])


def _first_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[0][:300]
