"""Finds each statement's partner in another recording, though the script was edited between.

Line numbers and folders play no part. Statements under partners are matched first, so that a
function which two lines call is kept apart for each.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from latencygui.probes.compare.scripts.result import Edit, Line, file_name

ALIKE_IN_PLACE, ALIKE_ANYWHERE = 0.5, 0.6  # the share of their words that two statements have
MOST_TRIED = 100  # Likeness is tried pair by pair, so only for this many of the costliest.
_TOKEN, _WORD = re.compile(r"\w+|\S"), re.compile(r"\d[\d.]*|\w+")


class Partner(NamedTuple):
    old: int  # an index into the first side's lines
    edit: Edit


def tokens(source: str) -> tuple[str, ...]:
    """Splits code so that its spacing and its kind of quotes make no difference."""
    return tuple(_TOKEN.findall(source.replace("'", '"')))


def match_lines(first: Sequence[Line], other: Sequence[Line]) -> dict[int, Partner]:
    """Returns the partners of the other side's lines, by index."""
    return _Matcher(_Side(first), _Side(other)).match()


class _Side:
    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines, self.alone = lines, set(range(len(lines)))
        self.texts = [(each.part, tokens(each.source)) for each in lines]
        self.children: dict[int | None, list[int]] = defaultdict(list)
        self.with_text: dict[Hashable, list[int]] = defaultdict(list)
        self.total_ms = [each.own_ms for each in lines]
        for index, line in enumerate(lines):
            self.children[line.parent].append(index)
            self.with_text[self.texts[index]].append(index)
        for index, line in reversed(list(enumerate(lines))):
            if line.parent is not None:
                self.total_ms[line.parent] += self.total_ms[index]

    def text(self, index: int) -> Hashable:
        return self.texts[index]

    def text_and_home(self, index: int) -> Hashable:
        line = self.lines[index]
        return self.texts[index], file_name(line.file), line.function

    def alone_under(self, parent: int | None) -> list[int]:
        return [each for each in self.children[parent] if each in self.alone]

    def alone_with(self, text: Hashable) -> list[int]:
        return [each for each in self.with_text[text] if each in self.alone]

    def costliest(self, indices: Sequence[int]) -> list[int]:
        return sorted(sorted(indices, key=lambda each: -self.total_ms[each])[:MOST_TRIED])


class _Matcher:
    def __init__(self, first: _Side, other: _Side) -> None:
        self._first, self._other = first, other
        self._partners: dict[int, Partner] = {}

    def match(self) -> dict[int, Partner]:
        first, other = self._first, self._other
        self._match_under(None, None)
        for key in (_Side.text_and_home, _Side.text):
            for new in range(len(other.lines)):
                twins = first.alone_with(other.texts[new]) if new in other.alone else []
                if twins := [old for old in twins if key(first, old) == key(other, new)]:
                    self._join([(twins[0], new)], "moved")
        self._join_alike(sorted(first.alone), sorted(other.alone), ALIKE_ANYWHERE)
        self._join_replaced(None, None)
        for new in range(len(other.lines)):
            if new in self._partners:
                self._join_replaced(self._partners[new].old, new)
        return self._partners

    def _join(self, pairs: Sequence[tuple[int, int]], edit: Edit) -> None:
        first, other = self._first, self._other
        for old, new in pairs:
            self._partners[new] = Partner(old, edit)
            first.alone.remove(old)
            other.alone.remove(new)
        for old, new in pairs:
            self._match_under(old, new)

    def _match_under(self, old_parent: int | None, new_parent: int | None) -> None:
        first, other = self._first, self._other
        if not (first.alone_under(old_parent) and other.alone_under(new_parent)):
            return
        for key in (_Side.text_and_home, _Side.text):
            olds, news = first.alone_under(old_parent), other.alone_under(new_parent)
            self._join(self._in_order(olds, news, key), "same")
        for new in other.alone_under(new_parent):
            twins = first.alone_with(other.texts[new])
            if twins := [old for old in twins if first.lines[old].parent == old_parent]:
                self._join([(twins[0], new)], "moved")
        # A statement whose very text is elsewhere on the other side has moved there.
        olds, news = first.alone_under(old_parent), other.alone_under(new_parent)
        olds = [old for old in olds if not other.alone_with(first.texts[old])]
        news = [new for new in news if not first.alone_with(other.texts[new])]
        self._join_alike(olds, news, ALIKE_IN_PLACE)

    def _in_order(
        self, olds: list[int], news: list[int], key: Callable[[_Side, int], Hashable]
    ) -> list[tuple[int, int]]:
        keys = [key(self._first, old) for old in olds], [key(self._other, new) for new in news]
        blocks = SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks()
        return [(olds[a + step], news[b + step]) for a, b, size in blocks for step in range(size)]

    def _join_alike(self, olds: list[int], news: list[int], least: float) -> None:
        first, other = self._first, self._other
        olds, news = first.costliest(olds), other.costliest(news)
        # Of equally alike pairs, the one nearest in cost is taken.
        ranked = sorted(
            (-likeness, abs(first.total_ms[old] - other.total_ms[new]), old, new)
            for old in olds
            for new in news
            if (likeness := _likeness(first.lines[old], other.lines[new])) >= least
        )
        for *_, old, new in ranked:
            if old in first.alone and new in other.alone:
                is_same = first.texts[old] == other.texts[new]
                self._join([(old, new)], "moved" if is_same else "edited")

    def _join_replaced(self, old_parent: int | None, new_parent: int | None) -> None:
        """Joins two statements that each stand alone between the same neighbours."""
        first, other = self._first, self._other
        olds, news = first.children[old_parent], other.children[new_parent]
        partners = [self._partners[new].old if new in self._partners else -1 for new in news]
        steps = SequenceMatcher(None, olds, partners, autojunk=False).get_opcodes()
        for step, a, a_end, b, b_end in steps:
            if step == "replace" and a_end - a == b_end - b == 1 and len(steps) > 1:
                old, new = olds[a], news[b]
                is_free = old in first.alone and new in other.alone
                if is_free and first.lines[old].part == other.lines[new].part:
                    self._join([(old, new)], "edited")


def _likeness(old: Line, new: Line) -> float:
    if old.part != new.part:
        return 0.0
    if old.part != "statement" and old.parent is new.parent is None:
        return 1.0  # A pass has only one of each such part.
    return SequenceMatcher(None, _WORD.findall(old.source), _WORD.findall(new.source)).ratio()
