"""One window's share of the stress, and what it leaves behind."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
from PySide6.QtCore import QCoreApplication, Qt

from benchmarks.stressing.call_log import CALLS, HELPER_PID, CallLog
from benchmarks.stressing.checks import (
    Problem,
    check_export,
    check_passes,
    check_runs,
    check_saved,
    check_tokens,
)
from benchmarks.stressing.user import PATIENCE_S, TALKER, WEIGHTS, Hang, User
from latencygui.records.recording import Run
from latencygui.ui.shell.tabs import TABS

REHEARSAL = ("open", "toggle", "adjust", "pause", "export", "save", "probe", "browse")
RESTS = 4
MOST_GROWTH_MB = 20


class Trial:
    def __init__(self, device: str, folder: Path, seed: int, is_linked: bool) -> None:
        os.environ["STRESS_LOGS"] = str(folder)
        QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        self._problems: list[Problem] = []
        self._folder = folder
        self._user = User(device, folder, seed, is_linked)
        sys.excepthook = lambda _, error, __: self._user.errors.append(error)
        threading.excepthook = lambda hook: self._user.errors.append(hook.exc_value or Exception())
        self._done: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()
        self._rests: list[dict[str, int]] = []
        self._longest_s = 0.0

    def run(self, steps: int, kills: int) -> dict[str, Any]:
        user, plan = self._user, self._plan(steps, kills)
        try:
            for action in REHEARSAL:  # so that whatever is built once is there at the first rest
                self._act(action)
            for kind in TABS:
                user.window.tabs.show_tab(kind)
            user.window.tabs.show_tab("latency")
            self._rest()
            for part in range(RESTS):
                for action in plan[part::RESTS]:
                    self._act(action)
                    self._done[action] += 1
                self._rest()
            self._compare_rests()
        except Hang as hang:
            self._problems.append(("hang", str(hang)))
        except Exception as error:
            self._note_error(error)
        _expect_progress()
        user.opened_ns.append(time.perf_counter_ns())
        user.window.close()
        for fault in user.errors:
            self._note_error(fault)
        self._check_files(everything=True)
        self._check_leftovers()
        runs = [run for run in self._all_runs() if not run.conditions.is_script]
        requests = [run for run in runs if run.conditions.settings.generate]
        runs = [run for run in runs if run.conditions.model.source != TALKER]
        for run in requests:
            self._problems += check_tokens(run)
        for run, log in user.watched:
            self._problems += check_passes(run, log)
        self._problems += check_runs(runs, self._folder, user.opened_ns)
        faulthandler.cancel_dump_traceback_later()
        totals = {
            "killed workers": user.kills,
            "workers": len(user.workers),
            "runs": len(runs),
            "watched scripts": len(user.watched),
            "requests": sum(len(run.samples) for run in requests),
            "samples": sum(len(run.samples) for run in runs),
            "logged calls": sum(int(log.header[CALLS]) for log in self._logs()),
        }
        return {
            "actions": self._done,
            "totals": {**totals, **self._checked},
            "longest_step_s": self._longest_s,
            "rests": self._rests,
            "problems": self._problems,
        }

    def _plan(self, steps: int, kills: int) -> list[str]:
        random, twice = self._user.random, kills // 6
        plan = ["kill_twice"] * twice + ["kill"] * (kills - 2 * twice)
        plan += random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=max(0, steps - len(plan)))
        random.shuffle(plan)
        return plan

    def _act(self, action: str) -> None:
        user, began = self._user, time.monotonic()
        _expect_progress()
        getattr(user, action)()
        # Most actions fall into whatever the one before has set going.
        if user.random.random() < 0.35:
            user.settle()
        user.wait(user.random.choice((0, 0, 0.002, 0.01, 0.05)))
        self._longest_s = max(self._longest_s, time.monotonic() - began)
        self._check_files()

    def _rest(self) -> None:
        """Always the same state: one idle worker, and an empty recording."""
        user = self._user
        _expect_progress()
        user.settle()
        user.stop()
        user.clear()
        user.until(lambda: all(path.exists() for path, _, _ in user.exports), "the exports")
        self._check_files()
        for look in range(30):  # threads and dialogs take a moment to go
            user.wait(0.1)
            held = _held()
            if not _more_than(held, self._rests[0]) if self._rests else look == 3:
                break
        self._rests.append({**held, "memory": psutil.Process().memory_info().rss >> 20})

    def _compare_rests(self) -> None:
        first, last = self._rests[0], self._rests[-1]
        for name in _more_than(last, first):
            self._problems.append((name, f"{first[name]} at the first rest, {last[name]} at last"))
        # From the second, since caches fill until every setting has been seen.
        if (growth := last["memory"] - self._rests[1]["memory"]) > MOST_GROWTH_MB:
            self._problems.append(("memory", f"the window grew by {growth} MB"))

    def _check_files(self, everything: bool = False) -> None:
        """Recordings that are over go to disk, or our own memory would grow."""
        user = self._user
        for export in [each for each in user.exports if each[0].exists()]:
            user.exports.remove(export)
            self._problems += check_export(*export)
            self._checked["exports"] += 1
            export[0].unlink()
        while len(user.recordings) > (0 if everything else 1):
            recording = user.recordings.pop(0)
            if path := user.saved.pop(recording, None):
                self._problems += check_saved(path, recording)
                self._checked["saved files"] += 1
            with (self._folder / "runs").open("ab") as file:
                pickle.dump(recording.runs, file)

    def _check_leftovers(self) -> None:
        user = self._user
        helpers = {int(log.header[HELPER_PID]) for log in self._logs()}

        def living() -> list[psutil.Process]:
            """By their environment too, since a number may have gone to another process."""
            found = psutil.Process().children(recursive=True) + user.living_workers()
            for pid in helpers - {0}:
                with contextlib.suppress(psutil.Error):
                    if psutil.Process(pid).environ().get("STRESS_LOGS") == str(self._folder):
                        found.append(psutil.Process(pid))
            return found

        psutil.wait_procs(living(), timeout=2)
        self._problems += [("process", f"{each} is left") for each in living()]
        self._problems += [("folder", f"{p} is left") for p in user.ring_folders if p.exists()]
        for thread in threading.enumerate():
            if thread.name.startswith(("worker-", "link")):
                self._problems.append(("thread", f"{thread.name} is left"))

    def _all_runs(self) -> list[Run]:
        runs: list[Run] = []
        with contextlib.suppress(EOFError, OSError), (self._folder / "runs").open("rb") as file:
            while True:
                runs += pickle.load(file)
        return runs

    def _logs(self) -> list[CallLog]:
        return [CallLog(path) for path in self._folder.glob("*.calls")]

    def _note_error(self, error: BaseException) -> None:
        self._problems.append(("error", "".join(traceback.format_exception(error))))


def _expect_progress() -> None:
    """A frozen window cannot report itself, so a thread in C ends it, with every stack."""
    faulthandler.dump_traceback_later(1.5 * PATIENCE_S, exit=True)


def _held() -> dict[str, int]:
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((task / "comm").read_text())
    return {
        "process": len(psutil.Process().children(recursive=True)),
        # Qt's pool for painting comes and goes by itself.
        "thread": sum("pooled" not in name for name in names),
        "descriptor": psutil.Process().num_fds(),
    }


def _more_than(now: dict[str, int], before: dict[str, int]) -> list[str]:
    return [name for name in ("process", "thread", "descriptor") if now[name] > before[name]]
