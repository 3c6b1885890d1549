"""Runs part of this probe in a second worker, which ends with this one's process group."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.folders import PACKAGE
from latencygui.records.plain import to_plain
from latencygui.records.ring import SIZE_BYTES
from latencygui.records.wire import read_messages, write_message
from latencygui.worker.probes.context import ProbeContext


def run_in_fresh_process(context: ProbeContext, options: dict[str, Any]) -> dict[str, Any] | None:
    """None after Cancel."""
    command = {
        "type": "probe",
        "kind": "layers",
        "request": to_plain(context.request),
        "settings": to_plain(context.settings),
        "options": options,
    }
    with tempfile.TemporaryDirectory(prefix="latencygui-") as folder:
        ring = Path(folder, "ring")
        with ring.open("wb") as file:
            file.truncate(SIZE_BYTES)
        words = [sys.executable, str(PACKAGE / "worker" / "launch.py"), str(ring)]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            threading.Thread(target=_end_on_cancel, args=(context, process), daemon=True).start()
            write_message(process.stdin, command)
            for message in read_messages(process.stdout):
                if message["type"] == "stage":
                    context.progress(f"First call, in a fresh process: {message['text']}")
                elif message["type"] == "failed":
                    raise Failure(**message["failure"])
                elif message["type"] == "result":
                    return dict(message["data"])
    if context.should_stop:
        return None
    raise Failure("worker-died", f"Its process ended with status {process.returncode}.")


def _end_on_cancel(context: ProbeContext, process: subprocess.Popen[bytes]) -> None:
    while process.returncode is None:
        if context.should_stop:
            process.kill()
        time.sleep(0.1)
