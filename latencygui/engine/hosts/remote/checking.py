"""Checks a message from another machine, which is trusted no more than a stranger's file.

Records are checked as the engine builds them. This is for the plain values beside them.
"""

import math
import typing

from latencygui.protocol.run_messages import decode_rows, token_spans
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure, FailureId
from latencygui.records.samples import are_possible, are_possible_spans

_KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "text", "detail", "outcome"), str),
    **dict.fromkeys(("origin_ns", "sample", "number"), int),
    **dict.fromkeys(("wall_ms", "gpu_share"), (int, float)),
    **dict.fromkeys(("failure", "facts"), dict),
    **dict.fromkeys(("parks", "now"), bool),
}


class MessageChecker:
    def __init__(self) -> None:
        self._grown: dict[int, tuple[int, int]] = {}  # each script's run's names and samples

    def checked(self, message: Message) -> Message:
        """Returns a message without what names things there, or raises one of `MALFORMED`."""
        _check_values(message)
        kind = message["type"]
        if kind in ("partial", "result") and not isinstance(message["data"], dict):
            raise TypeError("a result is no object")
        if kind in ("failed", "died"):
            _check_values(message["failure"])
            if Failure(**message["failure"]).id not in typing.get_args(FailureId):
                raise ValueError("a failure has an unknown id")
        if not self._has_possible_times(message):
            raise ValueError("impossible times")
        if message.get("imported"):  # The engine would look for these files here.
            del message["imported"]
        return message | {"pid": None} if kind == "started" else message

    def _has_possible_times(self, message: Message) -> bool:
        if message["type"] == "runs-withdrawn":
            self._grown.clear()
        elif message["type"] == "tokens":
            spans = token_spans(0, message["host_ms"], message["cost_ms"])
            return message["sample"] >= 0 and are_possible_spans(spans, len(spans), 1)
        elif message["type"] == "run-grown":
            samples, spans = decode_rows(message)
            names, count = self._grown.get(message["number"], (0, 0))
            grown = names + len(message["names"]), count + len(samples)
            self._grown[message["number"]] = grown
            return are_possible(samples) and are_possible_spans(spans, *grown)
        return True


def _check_values(values: Message) -> None:
    for key, value in values.items():
        is_wild = isinstance(value, int | float) and not (math.isfinite(value) and value < 2**63)
        if is_wild or not isinstance(value, _KINDS.get(key, object)):
            raise TypeError(f"{key} is not as expected")
