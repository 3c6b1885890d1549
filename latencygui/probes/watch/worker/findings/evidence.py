"""Gives a rule the statements of a steady pass, and what was seen at each."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePath
from typing import TypeVar

from latencygui.probes.watch.own_time import with_own_times
from latencygui.probes.watch.result import Statement
from latencygui.probes.watch.worker.candidate import Seen
from latencygui.probes.watch.worker.notes import ModelCall
from latencygui.probes.watch.worker.tally import Means, Tally
from latencygui.probes.watch.worker.watching import Watching
from latencygui.records.script import LineFinding

S = TypeVar("S")


@dataclass(frozen=True)
class Evidence:
    watching: Watching
    tally: Tally
    means: Means
    statements: tuple[Statement, ...]

    @property
    def has_costs(self) -> bool:
        return all(each.cost_ms is not None for each in self.statements)

    @property
    def is_on_gpu(self) -> bool:
        return self.tally.runs[-1].conditions.device.kind == "cuda"

    @functools.cached_property
    def own_times(self) -> list[Statement]:
        """Returns the statements less their children's times, in the order in which they end."""
        return with_own_times(self.statements)

    @functools.cached_property
    def model_calls(self) -> list[tuple[Statement, ModelCall]]:
        """Returns each line that calls a model, with the latest call seen there."""
        return [(line, seen[-1][1]) for line, seen in self.sightings(ModelCall)]

    @functools.cached_property
    def _seen(self) -> list[Seen]:
        return self.watching.seen(self.means)

    def sightings(self, kind: type[S]) -> list[tuple[Statement, list[tuple[int, S]]]]:
        """Returns the statements at which this was seen, each with the passes' numbers."""
        by_row: dict[int, list[tuple[int, S]]] = defaultdict(list)
        for number, row, sighting in self._seen:
            if isinstance(sighting, kind):
                by_row[row].append((number, sighting))
        return [(each, by_row[each.span]) for each in self.statements if each.span in by_row]

    def ms(self, statement: Statement) -> float:
        return statement.host_ms if statement.cost_ms is None else statement.cost_ms

    def share(self, *statements: Statement) -> float:
        whole_ms = self.means.cost_ms if self.has_costs else self.means.host_ms
        return sum(map(self.ms, statements)) / max(whole_ms, 1e-9)

    def at_loop(self, id: str, title: str, text: str) -> LineFinding:
        chosen = self.tally.candidate
        file = self.watching.sources.file_of(chosen.number).path
        return LineFinding(id, title, text, file, chosen.site.line)


def at(statement: Statement, id: str, title: str, text: str) -> LineFinding:
    return LineFinding(id, title, text, statement.file, statement.line)


def place(statement: Statement) -> str:
    return f"{PurePath(statement.file).name}:{statement.line}"
