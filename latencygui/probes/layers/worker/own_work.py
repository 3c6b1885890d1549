"""Divides a layer's own work by operator and line, and sums the user's labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from latencygui.probes.layers.arithmetic import to_ms
from latencygui.probes.layers.idle import Charges, IdleCharges
from latencygui.probes.layers.result import Part
from latencygui.probes.layers.worker.attribution import NOBODY, Attribution, Span

MOST_PARTS = 50  # of a layer, and of labels
Line = tuple[str, str]  # its place, as FILE:LINE, and its source
Lines = Mapping[str, Sequence[tuple[str, Line]]]  # each layer's operators in order, by its path
NO_LINE = ("", "")


class OwnWork:
    def __init__(self, attribution: Attribution, idle: IdleCharges | None) -> None:
        """Takes `idle` for a call on a GPU."""
        self._attribution, self._idle = attribution, idle
        owned = (each for each in attribution.kernels if each.owner != NOBODY)
        self._kernels = Charges((each.launched or 0, each.share) for each in owned)

    def operators(self, paths: Sequence[str], lines: Lines) -> dict[int, tuple[Part, ...]]:
        """Returns the parts of each layer that has children. A leaf is one row already."""
        parts = {}
        for owner, spans in operators_of_parents(self._attribution).items():
            seen = lines.get(paths[owner], ())
            # The lines come from another call, which may have taken another branch.
            is_same = [name for name, _ in seen] == [span.name for span in spans]
            places = [line for _, line in seen] if is_same else [NO_LINE] * len(spans)
            parts[owner] = self._summed(spans, places)
        return parts

    def labels(self) -> tuple[Part, ...]:
        spans = self._attribution.labels
        return self._summed(spans, [NO_LINE] * len(spans))

    def _summed(self, spans: Sequence[Span], places: Sequence[Line]) -> tuple[Part, ...]:
        groups = defaultdict(list)
        for span, place in zip(spans, places, strict=True):
            groups[span.name, place].append(span)
        parts = [self._part(name, place, own) for (name, place), own in groups.items()]
        return tuple(sorted(parts, key=lambda part: -part.cost_ms)[:MOST_PARTS])

    def _part(self, name: str, line: Line, spans: Sequence[Span]) -> Part:
        def ms(charges: Charges) -> float:
            return to_ms(sum(charges.within(span.start, span.end) for span in spans))

        host_ms = to_ms(sum(span.end - span.start for span in spans))
        if self._idle is None:
            return Part(name, len(spans), host_ms, host_ms, None, *line)
        return Part(name, len(spans), ms(self._kernels), host_ms, ms(self._idle), *line)


def operators_of_parents(attribution: Attribution) -> dict[int, list[Span]]:
    parents = {node.parent for node in attribution.nodes} - {NOBODY}
    found = defaultdict(list)
    for span in attribution.operators:
        if span.owner in parents:
            found[span.owner].append(span)
    return found
