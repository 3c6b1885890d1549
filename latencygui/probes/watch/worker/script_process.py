"""Starts the script in a process of its own, and reads its marks and notes.

All the arithmetic happens on this side, where it takes neither the script's time nor its lock, and
outlives its crash.
"""

import json
import subprocess
import sys
import time

import numpy as np

from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.channel import CAPACITY, Channel
from latencygui.probes.watch.worker.notes import Note, decode
from latencygui.protocol.terminal import borrow_terminal
from latencygui.records.folders import PACKAGE
from latencygui.records.plain import to_plain
from latencygui.worker.script.output import CapturedOutput

MOST_AT_ONCE = 20_000
GAP_PATIENCE_S = 1.0

Mark = tuple[int, int, int, int, int]


class ScriptProcess:
    def __init__(self, channel: Channel, options: WatchOptions) -> None:
        terminal = borrow_terminal()
        self.output = None if terminal else CapturedOutput()
        self._controls = channel.controls
        self._marks = np.frombuffer(channel.memory, layout.MARK_FIELDS, CAPACITY, layout.MARKS_AT)
        self._stuck_since: float | None = None
        told = {"options": to_plain(options), "is_captured": not terminal}
        channel.options_path.write_text(json.dumps(told), "utf-8")
        self._notes, self._unfinished = channel.notes_path.open("a+b", buffering=0), b""
        start = f"{__package__}.inside.start"
        words = [PACKAGE / "worker" / "launch.py", "--run", start, channel.ring_path]
        streams = dict(zip(("stdin", "stdout", "stderr"), terminal, strict=False))
        self._process = subprocess.Popen([sys.executable, *words], **streams)  # type: ignore[call-overload]

    def wait(self, seconds: float) -> int | None:
        """Returns its exit status, if it has ended."""
        if (status := self._process.poll()) is None:
            time.sleep(seconds)
        return status

    def kill(self) -> None:
        self._process.kill()

    def take(self, has_ended: bool) -> tuple[list[Mark], list[tuple[int, Note]]]:
        """Returns the next marks that are complete, and all the notes that they can refer to."""
        marks = self._take_marks(has_ended)
        *lines, self._unfinished = (self._unfinished + self._notes.read()).split(b"\n")
        return marks, list(map(decode, lines))

    def _take_marks(self, has_ended: bool) -> list[Mark]:
        first = self._controls[layout.TAKEN]
        laps, slots = np.divmod(np.arange(first, first + MOST_AT_ONCE), CAPACITY)
        is_written = self._marks["lap"][slots] == laps + 1
        is_ready = is_written & (self._marks["gpu"][slots] != layout.PENDING)
        count = MOST_AT_ONCE if is_ready.all() else int(np.argmin(is_ready))
        # An interrupt in the middle of a mark leaves it incomplete for good.
        overtakers = is_written & (self._marks["gpu"][slots] >= 0) if is_written[0] else is_written
        if count or not overtakers.any():
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
        elif time.monotonic() - self._stuck_since > GAP_PATIENCE_S:
            count = 1
        if has_ended:
            count = int(np.flatnonzero(is_written).max(initial=-1)) + 1
        marks = self._marks[slots[:count][is_written[:count]]]
        self._controls[layout.TAKEN] = first + count
        marks["gpu"][marks["gpu"] == layout.PENDING] = layout.LOST
        return marks.tolist()
