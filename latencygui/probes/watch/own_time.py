"""Separates what a statement takes by itself from what the statements under it take."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from latencygui.probes.watch.result import Statement


def children_of(statements: Sequence[Statement]) -> dict[int | None, list[int]]:
    """Returns the indices under each index. Those at the top are under None."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, each in enumerate(statements):
        children[each.parent].append(index)
    return children


def with_own_times(statements: Sequence[Statement]) -> list[Statement]:
    """Returns each statement less its children's times, and after them, as in `f(g(x))`."""
    children = children_of(statements)

    def walk(parent: int | None) -> Iterator[Statement]:
        for index in children[parent]:
            yield from walk(index)
            own, inner = statements[index], [statements[each] for each in children[index]]
            host_ms = max(0, own.host_ms - sum(each.host_ms for each in inner))
            cost_ms = own.cost_ms and max(0, own.cost_ms - sum(each.cost_ms or 0 for each in inner))
            yield replace(own, host_ms=host_ms, cost_ms=cost_ms) if inner else own

    return list(walk(None))


def weight_ms(statement: Statement) -> float:
    """Returns the larger of the two times, since a line that only waits matters too."""
    return max(statement.cost_ms or 0, statement.host_ms)
