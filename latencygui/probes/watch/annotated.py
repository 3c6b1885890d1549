"""Lays the user's source out with its statements, as every view of a watch shows it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from latencygui.probes.watch.own_time import children_of
from latencygui.probes.watch.result import Excerpt, Statement, Watch
from latencygui.text.wording import count


@dataclass(frozen=True)
class AnnotatedLine:
    file: str
    line: int
    text: str
    depth: int  # how many calls it lies below the pass
    statement: int | None  # the one that begins here, as an index into `Watch.statements`
    is_first: bool = False  # of its function, or of the pass
    skipped: int = 0  # calls between this function and the line above it, which are left out

    def origin(self, file_name: str) -> str:
        """Says where a function stands, given its file's name if that is another."""
        way = f"through {count(self.skipped, 'call')}" if self.skipped else ""
        return ", ".join(filter(None, (file_name, way)))


def annotated_lines(watch: Watch) -> list[AnnotatedLine]:
    """Returns the pass's lines, with each function's lines under the line that calls it."""
    children = children_of(watch.statements)
    excerpts_of: dict[str, list[Excerpt]] = defaultdict(list)
    for each in watch.excerpts:
        excerpts_of[each.file].append(each)

    def is_inline(index: int) -> bool:
        """Tells whether a statement stands in the body of its parent, which is then a loop."""
        own = watch.statements[index]
        if own.parent is None:
            return True
        parent = watch.statements[own.parent]
        is_loop = any(watch.statements[each].part == "fetch" for each in children[own.parent])
        is_same_code = (own.file, own.function) == (parent.file, parent.function)
        return is_loop and is_same_code and parent.part == "statement" and own.line >= parent.line

    def with_bodies(indices: list[int]) -> Iterator[int]:
        for index in indices:
            yield index
            yield from with_bodies(list(filter(is_inline, children[index])))

    def show(excerpt: Excerpt, tops: list[int], depth: int) -> Iterator[AnnotatedLine]:
        starting: dict[int, list[int]] = defaultdict(list)
        calling: dict[int, list[int]] = defaultdict(list)
        last = excerpt.first_line + len(excerpt.lines) - 1
        for index in with_bodies(tops):
            own = watch.statements[index]
            starting[last if own.part == "empty_cache" else own.line].append(index)

        def begin(index: int) -> None:
            own = watch.statements[index]
            calling[own.last_line] += [each for each in children[index] if not is_inline(each)]

        for line, text in enumerate(_dedented(excerpt.lines), excerpt.first_line):
            here = [each for each in starting[line] if watch.statements[each].part != "empty_cache"]
            first = here[0] if here else None
            yield AnnotatedLine(excerpt.file, line, text, depth, first, line == excerpt.first_line)
            if first is not None:
                begin(first)
            indent = text[: len(text) - len(text.lstrip())]
            for index in (each for each in starting[line] if each != first):
                yield from show_calls(calling.pop(line, []), depth + 1)
                words = indent + _further_text(watch.statements[index])
                yield AnnotatedLine(excerpt.file, line, words, depth, index)
                begin(index)
            yield from show_calls(calling[line], depth + 1)

    def show_calls(called: list[int], depth: int) -> Iterator[AnnotatedLine]:
        by_excerpt: dict[Excerpt | None, list[int]] = defaultdict(list)
        for index in called:
            own = watch.statements[index]
            by_excerpt[_excerpt_of(excerpts_of[own.file], own)].append(index)
        for excerpt, indices in by_excerpt.items():
            yield from show(excerpt, indices, depth) if excerpt else ()

    return list(show(watch.excerpts[0], children[None], 0)) if watch.excerpts else []


def _further_text(statement: Statement) -> str:
    """Words a row that shares its line with another."""
    if statement.part == "fetch":
        return "    (its test)" if statement.source.startswith("while") else "    (its next item)"
    if statement.part == "empty_cache":
        return f"{statement.source}  # added by the toggle"
    return "    (the next statement on that line)"


def _excerpt_of(in_its_file: list[Excerpt], statement: Statement) -> Excerpt | None:
    """Finds the innermost function that has the statement in its body."""
    around = [
        each for each in in_its_file if 0 <= statement.line - each.first_line < len(each.lines)
    ]
    named = [each for each in around if f"def {statement.function}" in each.lines[0]]
    return min(named or around, key=lambda each: len(each.lines), default=None)


def _dedented(lines: tuple[str, ...]) -> list[str]:
    first = lines[0] if lines else ""
    indent = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(indent).expandtabs(4) for line in lines]
