"""Keeps the token times of each line that generates, and sums them up as a run's are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from latencygui.findings.generation import TOKEN_RULES
from latencygui.findings.values import mostly_padding
from latencygui.probes.watch.result import Generation
from latencygui.probes.watch.worker.notes import Generated
from latencygui.protocol.run_messages import token_spans
from latencygui.records.generation import Decoding, RequestSize
from latencygui.records.observations import Observations
from latencygui.records.samples import SPAN, GrowingArray
from latencygui.records.script import LineFinding
from latencygui.stats.tokens import summarize_tokens


class _Line:
    def __init__(self, first: Generated) -> None:
        self.spans, self.requests, self.device = GrowingArray(SPAN), 0, first.device
        self.decoding, self.padding = first.decoding or Decoding(), first.padding
        self.sizes: set[RequestSize] = set()


class Generations:
    def __init__(self) -> None:
        self.copy_rates: dict[str, float] = {}  # by device
        self._lines: dict[tuple[str, int], _Line] = {}

    def add(self, request: Generated) -> None:
        line = self._lines.setdefault((request.file, request.line), _Line(request))
        line.spans.extend(token_spans(line.requests, request.cost_ms, request.cost_ms))
        line.requests += 1
        line.sizes.add(request.size)
        if request.lag_ms is not None:
            line.decoding = replace(line.decoding, lag_ms=request.lag_ms)

    def results(self) -> Iterator[Generation]:
        for (file, number), line in self._lines.items():
            rate = self.copy_rates.get(line.device)
            seen = Observations(decoding=line.decoding.across(line.sizes), copy_rate=rate)
            counted = np.arange(min(1, line.requests - 1), line.requests)
            tokens = summarize_tokens(line.spans.view(), counted, seen)
            assert tokens is not None
            yield Generation(file, number, line.requests, tokens, rate)

    def findings(self, results: tuple[Generation, ...]) -> Iterator[LineFinding]:
        for each in results:
            found = [rule(each.tokens, Observations()) for rule in TOKEN_RULES]
            found.append(mostly_padding(self._lines[each.file, each.line].padding))
            for finding in filter(None, found):
                yield LineFinding(finding.id, finding.title, finding.text, each.file, each.line)
