"""Sets the statements of two passes against each other, and finds the one behind the change."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from latencygui.probes.compare.scripts.matching import match_lines
from latencygui.probes.compare.scripts.result import Edit, Line, LineChange

SMALLEST_SHARE = 0.02  # of the longer pass
SMALLEST_MS = 0.01  # A trivial statement moves by this much with the state of the caches.
MOST = 2 / 3  # A row with this share of a change stands for it.
LARGEST_OFFSET = 0.25


@dataclass(eq=False)
class _Row:
    old: Line | None
    new: Line | None
    edit: Edit
    children: list["_Row"] = field(default_factory=list)

    def lines(self) -> Iterator[tuple[Line | None, Line | None]]:
        yield self.old, self.new
        for child in self.children:
            yield from child.lines()


def smallest_change_ms(first_ms: float, this_ms: float) -> float:
    """Returns the least that a line must change by to matter, given the two passes."""
    return max(SMALLEST_MS, SMALLEST_SHARE * max(first_ms, this_ms))


def line_changes(
    first: Sequence[Line], other: Sequence[Line], spreads: tuple[float, float]
) -> tuple[LineChange, ...]:
    """Returns the other side's statements in its order, with those of the first alone among them.

    `spreads` are the shares by which each side's times may vary from one process to another.
    """
    if not (first and other):
        return ()
    least_ms = smallest_change_ms(*(sum(each.own_ms for each in side) for side in (first, other)))
    changes: list[LineChange] = []

    def add(row: _Row, parent: int | None, own_change_above_ms: float) -> None:
        sides = [list(filter(None, each)) for each in zip(*row.lines(), strict=True)]
        first_ms, this_ms = (math.fsum(each.own_ms for each in side) for side in sides)
        margins_ms = (each.margin_ms for side in sides for each in side)
        noise_ms = math.hypot(first_ms * spreads[0], this_ms * spreads[1], *margins_ms)
        change_ms = this_ms - first_ms
        is_clear = abs(change_ms) > max(least_ms, noise_ms)
        if row.old and row.new:
            own_change_above_ms = row.new.own_ms - row.old.own_ms
        elif is_clear and -own_change_above_ms / change_ms > LARGEST_OFFSET:
            is_clear = False  # On the other side, this work was part of the statement above.
        changes.append(
            LineChange(
                **_described(row.new, ""),
                **_described(row.old, "first_"),
                part=next(each.part for each in (row.new, row.old) if each),
                edit=row.edit,
                parent=parent,
                first_ms=first_ms,
                this_ms=this_ms,
                verdict=("slower" if change_ms > 0 else "faster") if is_clear else "inconclusive",
            )
        )
        index = len(changes) - 1
        for child in row.children:
            add(child, index, own_change_above_ms)

    for top in _merged(first, other):
        add(top, None, 0.0)
    return tuple(changes)


def _described(line: Line | None, prefix: str) -> dict[str, Any]:
    keys = ("file", "line", "source", "count")
    return {f"{prefix}{key}": line and getattr(line, key) for key in keys}


def _merged(first: Sequence[Line], other: Sequence[Line]) -> list[_Row]:
    partners, root = match_lines(first, other), _Row(None, None, "same")
    of_new: dict[int | None, _Row] = {None: root}
    of_old: dict[int | None, _Row] = {None: root}
    for index, line in enumerate(other):
        row = of_new[index] = _Row(None, line, "only-this")
        of_new[line.parent].children.append(row)
        if partner := partners.get(index):
            row.old, row.edit, of_old[partner.old] = first[partner.old], partner.edit, row
    latest: dict[int | None, _Row] = {}
    for index, line in enumerate(first):
        siblings = of_old[line.parent].children
        if index not in of_old:
            of_old[index], before = _Row(line, None, "only-first"), latest.get(line.parent)
            siblings.insert(siblings.index(before) + 1 if before else 0, of_old[index])
        if of_old[index] in siblings:
            latest[line.parent] = of_old[index]
    return root.children


def accounting_line(changes: Sequence[LineChange], sign: float) -> int | None:
    """Returns the innermost row with most of the largest change in this direction, if it is clear.

    It goes no deeper than a line that was edited, unless the one under it was edited too.
    """
    wanted = "slower" if sign > 0 else "faster"
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, change in enumerate(changes):
        if change.verdict == wanted:
            # A clear change may lie under a row that is too large to show it.
            is_clear_above = change.parent is not None and changes[change.parent].verdict == wanted
            children[change.parent if is_clear_above else None].append(index)

    def largest(parent: int | None) -> int | None:
        return max(children[parent], key=lambda each: abs(changes[each].change_ms), default=None)

    found = largest(None)
    while found is not None and (inner := largest(found)) is not None:
        outer, below = changes[found], changes[inner]
        is_cause = outer.edit == "edited" and below.edit == "same"
        is_all_new = outer.edit == below.edit and outer.edit.startswith("only")
        if is_cause or is_all_new or abs(below.change_ms) < MOST * abs(outer.change_ms):
            break
        found = inner
    return found
