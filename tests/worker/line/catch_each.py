"""Catches the line of each case in a fork, so that torch is imported once for them all.

It reads a list of cases from stdin, and writes what each gave to `outcome.json` in its folder.
"""

import atexit
import dataclasses
import gc
import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import torch._dynamo  # noqa: F401 - it is slow to import

from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.text.loop_code import loop_code
from latencygui.worker.line import choosing, search, stopping  # noqa: F401
from latencygui.worker.timing.rounds import Side
from latencygui.worker.timing.subject import Subject

search.SHORTEST_LOOP_S = 0.3
gc.freeze()  # Each fork would otherwise copy all of torch's objects as it looks through them.


def catch(case):
    request, outcome = ModelRequest(**case["request"]), Path("outcome.json").absolute()

    def send(message):
        if message["type"] == "failed":
            outcome.write_text(json.dumps(message["failure"]))

    def measure():
        try:
            caller = Subject.load(request, print, Pulse()).prepare(Settings(**case["settings"]))
        except Failure as failure:
            return send({"type": "failed", "failure": failure.to_plain()})
        seen, ticks = sys.modules["seen"].calls, sys.modules["seen"].ticks
        before, ticked = len(seen), len(ticks)
        Side(caller).time_calls(3)
        time.sleep(0.02)
        children = [c for c in psutil.Process().children() if c.status() != psutil.STATUS_ZOMBIE]
        found = {
            **dataclasses.asdict(caller.conditions),
            "earlier": seen[:before],
            "timed": seen[before:],
            "leftovers": len(ticks) - ticked + len(children),
            "code": loop_code(caller.conditions, iterations=2),
        }
        return outcome.write_text(json.dumps(found))

    search.run_to_line(request, case["timeout_s"], Pulse(), send, measure)


def run_code(case):
    """Runs the code that the user is shown, and notes how it calls the model."""
    outcome = Path("outcome.json").absolute()
    found = json.loads(outcome.read_text())
    if "code" in found:
        sys.argv = ["shown.py", *case["request"].get("script_arguments", ())]
        exec(found["code"], {})
        atexit._run_exitfuncs()
        outcome.write_text(json.dumps({**found, "shown": sys.modules["seen"].calls[-2:]}))


for case in json.load(sys.stdin):
    for step in (catch, run_code):
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                os.chdir(case["folder"])
                step(case)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            os._exit(0)
        os.waitpid(child, 0)
