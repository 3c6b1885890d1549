"""Shortens an annotated source that runs through a library to the lines that hold the time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from latencygui.probes.watch.annotated import AnnotatedLine
from latencygui.probes.watch.own_time import children_of, weight_ms
from latencygui.probes.watch.result import Watch

SMALLEST_SHARE = 0.02  # of the pass
HANDED_ON_SHARE = 0.9  # of a line

Lines = Sequence[AnnotatedLine]


def main_lines(watch: Watch, lines: Lines, wanted: int | None = None) -> list[AnnotatedLine]:
    """Keeps the pass's own lines, and the large ones of the functions that it calls.

    A function that only hands on to another is left out. The span `wanted` always stays, as do
    the lines with a model or a finding.
    """
    statements, children = watch.statements, children_of(watch.statements)
    places = {(each.file, each.line) for each in watch.findings}
    notable = {
        index
        for index, each in enumerate(statements)
        if each.calls_model or each.span == wanted or (each.file, each.line) in places
    }
    weights = [weight_ms(each) for each in statements]
    least_ms = SMALLEST_SHARE * max(watch.pass_ms or 0, watch.pass_host_ms or 0)
    kept = set(notable)
    for index in reversed(range(len(statements))):
        if weights[index] >= least_ms or not kept.isdisjoint(children[index]):
            kept.add(index)

    def hands_on(index: int | None) -> bool:
        if index is None or index in notable:
            return False
        inner_ms = sum(weights[each] for each in children[index] if each in kept)
        return inner_ms > HANDED_ON_SHARE * weights[index]

    def shorten(called: Lines, depth: int, skipped: int) -> Iterator[AnnotatedLine]:
        for function in _split(called, [each.is_first for each in called]):
            parts = _split(function, [each.statement is not None for each in function])
            large = [part for part in parts if part[0].statement in kept]
            if len(large) == 1 and hands_on(large[0][0].statement) and _called(large[0]):
                yield from shorten(_called(large[0]), depth, skipped + 1)
                continue
            if large and large[0][0] is not function[0]:
                yield replace(function[0], depth=depth, statement=None, skipped=skipped)
            for part in large:
                yield replace(part[0], depth=depth)
                yield from shorten(_called(part), depth + 1, 0)

    parts = _split(lines, [True] * len(lines))
    return [line for part in parts for line in (part[0], *shorten(_called(part), 1, 0))]


def _split(lines: Lines, may_begin: Sequence[bool]) -> list[Lines]:
    """Cuts before each line that may begin a part and is as deep as the first."""
    cuts = [
        number
        for number, each in enumerate(lines)
        if not number or (may_begin[number] and each.depth == lines[0].depth)
    ]
    return [lines[first:end] for first, end in zip(cuts, [*cuts[1:], len(lines)], strict=False)]


def _called(part: Lines) -> Lines:
    return [each for each in part if each.depth > part[0].depth]
