"""Runs part of a probe in a second worker, which ends with this one's process group."""

import contextlib
import mmap
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latencygui.protocol.exits import KILLED, describe_exit
from latencygui.protocol.ring import HEADER_BYTES, SIZE_BYTES
from latencygui.protocol.watchdog import Watchdog, read_progress
from latencygui.protocol.wire import Message, read_messages, write_message
from latencygui.records.errors import Failure
from latencygui.records.folders import PACKAGE
from latencygui.records.plain import to_plain
from latencygui.worker.probing.context import ProbeContext

POLL_S = 0.1


class Cancelled(Exception):
    """The user pressed Cancel while we waited."""


def _descendants(pid: int) -> list[int]:
    """Lists the processes that one has started, and theirs. Only Linux tells."""
    children: list[int] = []
    with contextlib.suppress(OSError):
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, path.read_text().split())
    return [each for child in children for each in (child, *_descendants(child))]


class Child:
    """Runs the probe `kind` on the request and the settings of `context`."""

    def __init__(self, context: ProbeContext, kind: str, options: Any) -> None:
        self._context = context
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._folder = tempfile.TemporaryDirectory(
            prefix="latencygui-", dir=context.ring_folder, ignore_cleanup_errors=True
        )
        ring = Path(self._folder.name, "ring")
        with ring.open("w+b") as file:
            file.truncate(SIZE_BYTES)
            self._header = mmap.mmap(file.fileno(), HEADER_BYTES)
        self._watchdog = Watchdog(lambda: read_progress(memoryview(self._header).cast("q")))
        self._stage = "Starting"
        words = [sys.executable, str(PACKAGE / "worker" / "launch.py"), str(ring)]
        self._process = subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=context.folder,
            env=context.environment,
        )
        threading.Thread(target=self._read, daemon=True).start()
        request, settings = to_plain(context.request), to_plain(context.settings)
        command = {
            "kind": kind,
            "request": request,
            "settings": settings,
            "options": to_plain(options),
        }
        self.send({"type": "probe", "timeout_s": context.timeout_s, **command})

    def send(self, message: Any) -> None:
        """Sends a command, which the probe there finds in `context.commands`."""
        assert self._process.stdin
        with contextlib.suppress(OSError):  # `answer` reports a dead process
            write_message(self._process.stdin, to_plain(message))

    def answer(
        self,
        on_stage: Callable[[str], None],
        on_tick: Callable[[], None] = lambda: None,
        describe: bool = False,
        timeout_s: float | None = None,
    ) -> dict[str, Any]:
        """Waits for what it next publishes or returns. `on_tick` may raise, to give up waiting.

        With `describe`, its conditions and environment become those of our own result.
        `timeout_s` takes the place of --timeout.
        """
        self._watchdog.reset()
        while True:
            self._context.pulse.beat()  # the child's time is ours to limit, not the engine's
            if self._context.should_stop:
                raise Cancelled
            try:
                message = self._messages.get(timeout=POLL_S)
            except queue.Empty:
                self._check_alive()
                limit_s = timeout_s or self._context.timeout_s
                self._watchdog.check(f"“{self._stage}”", limit_s)
                on_tick()
                continue
            if message["type"] == "stage":
                self._stage = message["text"]
                on_stage(self._stage)
            elif message["type"] == "described" and describe:
                self._context.send(message)
            elif message["type"] == "failed":
                raise Failure(**message["failure"])
            elif message["type"] in ("partial", "result"):
                return dict(message["data"])

    def close(self) -> None:
        # A compiler that it started would run on, and slow whatever is timed next.
        started = _descendants(self._process.pid)
        self._process.kill()
        for pid in started:
            with contextlib.suppress(OSError):
                os.kill(pid, -KILLED)
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._header.close()
        self._folder.cleanup()

    def _check_alive(self) -> None:
        if (code := self._process.poll()) is None:
            return
        time.sleep(POLL_S)  # its last words may still be in the pipe
        if self._messages.empty():
            text = f"Its process ended: {describe_exit(code)}."
            raise Failure("worker-died", text, facts={"was_killed": code == KILLED})

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout:
            for message in read_messages(self._process.stdout):
                self._messages.put(message)
