"""Serves one link until it closes or falls silent, and then ends every worker."""

import contextlib
import io
import os
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

from latencygui.doctor.survey import survey
from latencygui.protocol.channel import BEAT_S, LOST_AFTER_S, Channel
from latencygui.records.place import VIA_VARIABLE
from latencygui.records.plain import to_plain
from latencygui.relay.relayed_worker import RelayedWorker

CLOSING_S = 3.0  # A worker that is not gone by then is its guard's to end.


def serve(cache: Path, via: str) -> NoReturn:
    os.environ[VIA_VARIABLE] = via
    incoming, outgoing = (io.FileIO(os.dup(0), "r"), io.FileIO(os.dup(1), "w"))
    channel = Channel(io.BufferedReader(incoming), io.BufferedWriter(outgoing))
    os.write(1, b"latencygui-boot linked\n")
    channel.start_sending()
    workers: dict[int, RelayedWorker] = {}
    reader = threading.Thread(target=_dispatch, args=(channel, workers, cache), daemon=True)
    reader.start()
    while reader.is_alive() and channel.silent_s < LOST_AFTER_S:
        reader.join(BEAT_S)
    deadline = time.monotonic() + CLOSING_S
    for worker in list(workers.values()):
        worker.take({"type": "close"}, b"")
        worker.thread.join(max(0, deadline - time.monotonic()))
    os._exit(0)


def _dispatch(channel: Channel, workers: dict[int, RelayedWorker], cache: Path) -> None:
    with contextlib.suppress(OSError):
        for frame, data in channel.frames():
            number = frame["worker"]
            if frame["type"] == "open":
                workers[number] = RelayedWorker(channel, number, cache, frame["terminal"])
            elif frame["type"] == "survey":
                arguments = (channel, number, frame["brief"])
                threading.Thread(target=_survey, args=arguments, daemon=True).start()
            elif frame["type"] == "forget":
                channel.forget(number)
                for ended in [each for each in workers if not workers[each].thread.is_alive()]:
                    del workers[ended]
            elif number in workers:
                workers[number].take(frame, data)


def _survey(channel: Channel, number: int, brief: bool) -> None:
    facts = to_plain(survey(sys.executable, brief=brief))
    channel.send({"type": "surveyed", "worker": number, "facts": facts})
