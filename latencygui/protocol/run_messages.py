"""Carries to the engine what is not in the ring: a script's passes, and a request's tokens."""

import base64
from collections.abc import Callable, Sequence

import numpy as np

from latencygui.protocol.wire import Message
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions, Run, SpanName
from latencygui.records.samples import SAMPLE, SPAN, Rows


class RunSender:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._sent: dict[int, tuple[int, int]] = {}  # each run's samples and names

    def start_again(self) -> None:
        """Withdraws the runs so far, because the probe has found what it should be timing."""
        if self._sent:
            self._send({"type": "runs-withdrawn"})
        self._sent = {}

    def send(
        self, runs: Sequence[Run], spans: Sequence[tuple[Run, Rows]], names: Sequence[SpanName]
    ) -> None:
        for run in runs:
            samples, named = self._sent.get(run.number, (0, 0))
            if samples < len(run.samples):
                message = {
                    "type": "run-grown",
                    "number": run.number,
                    "conditions": to_plain(run.conditions),
                    "names": list(map(to_plain, names[named:])),
                    "samples": _encode([run.samples.view(samples)]),
                    "spans": _encode([rows for owner, rows in spans if owner is run]),
                }
                self._send(message)
                self._sent[run.number] = (len(run.samples), len(names))


def grow_runs(runs: list[Run], message: Message) -> None:
    """Applies a `run-grown` message. Names come before spans, and spans before their samples."""
    conditions = from_plain(Conditions, message["conditions"])
    if message["number"] > len(runs):
        if runs:
            runs[-1].outcome = "finished"
        runs.append(Run(len(runs) + 1, conditions))
    run = runs[-1]
    run.conditions = conditions  # Some are learnt only after a few passes.
    run.span_names += [from_plain(SpanName, each) for each in message["names"]]
    samples, spans = decode_rows(message)
    run.spans.extend(spans)
    run.samples.extend(samples)


def decode_rows(message: Message) -> tuple[Rows, Rows]:
    """Returns the samples and the spans of a `run-grown` message."""
    samples, spans = (base64.b64decode(message[key]) for key in ("samples", "spans"))
    return np.frombuffer(samples, SAMPLE), np.frombuffer(spans, SPAN)


def add_tokens(run: Run, message: Message) -> None:
    """Applies a `tokens` message, which has the times of one request."""
    rows = token_spans(message["sample"], message["host_ms"], message["cost_ms"])
    for position in range(len(run.span_names), len(rows)):
        run.span_names.append(SpanName(f"token {position + 1}" if position else "prefill"))
    run.spans.extend(rows)


def token_spans(sample: int, host_ms: Sequence[float], cost_ms: Sequence[float]) -> Rows:
    rows = np.empty(len(cost_ms), SPAN)
    rows["sample"], rows["span"] = sample, np.arange(len(rows))
    rows["host_ms"], rows["cost_ms"] = host_ms, cost_ms
    return rows


def _encode(parts: Sequence[Rows]) -> str:
    return base64.b64encode(b"".join(part.tobytes() for part in parts)).decode()
