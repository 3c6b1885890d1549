"""Turns the annotated source into the rows that show, given which calls are opened."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import NamedTuple

from latencygui.probes.watch.annotated import AnnotatedLine, annotated_lines
from latencygui.probes.watch.main_lines import main_lines
from latencygui.probes.watch.own_time import weight_ms
from latencygui.probes.watch.result import Statement, Watch
from latencygui.records.script import LineFinding

Place = tuple[str, int]  # a file and a line
OPENS_AT = 0.2  # A call that is this share of the pass opens by itself.
MOST_ROWS = 100  # If more open by themselves, only the main lines show.


class Row(NamedTuple):
    key: tuple[object, ...]  # It stays the same while the figures change.
    file: str
    line: int
    text: str
    depth: int
    statement: Statement | None
    band: int | None = None
    origin: str = ""  # the file of a function that stands elsewhere
    is_open: bool | None = None  # None if it calls no function of the user's
    finding: LineFinding | None = None  # If set, the row is this note on the line above.


class Outline:
    """Remembers which calls are open. The user's choice wins, and nothing closes by itself."""

    def __init__(self) -> None:
        self._is_open: dict[Place, bool] = {}
        self.is_short: bool | None = None
        self._has_flipped = False
        self._wanted: int | None = None  # the span that was last revealed
        self._lines: list[AnnotatedLine] = []
        self._lines_of: object = None
        self._main: list[AnnotatedLine] = []
        self._main_of: object = None

    def flip(self, row: Row) -> None:
        self._is_open[row.file, row.line] = not row.is_open
        self._has_flipped = True

    def reveal(self, watch: Watch, wanted: Statement) -> None:
        self._is_open.update(dict.fromkeys(_ancestors(watch, [wanted]), True))
        self._wanted = wanted.span

    def rows(self, watch: Watch, bands: Mapping[int, int]) -> list[Row]:
        rows = self._rows(watch, bands)
        is_long = len(rows) > MOST_ROWS and any(row.depth for row in rows)
        if is_long and self.is_short is None and not self._has_flipped:
            self.is_short = True
            return self._rows(watch, bands)
        return rows

    def _rows(self, watch: Watch, bands: Mapping[int, int]) -> list[Row]:
        findings: dict[Place, list[LineFinding]] = defaultdict(list)
        for finding in watch.findings:
            findings[finding.file, finding.line].append(finding)
        self._open_what_matters(watch, findings)
        band_of: list[int | None] = []
        for each in watch.statements:
            inherited = None if each.parent is None else band_of[each.parent]
            band_of.append(bands.get(each.span, inherited))
        rows: list[Row] = []
        callers: dict[int, int] = {}  # the row of the latest statement at each depth
        closed_at: int | None = None
        for line in self._annotated(watch):
            if closed_at is not None and line.depth > closed_at:
                continue
            closed_at, caller, is_new_file = None, None, not rows
            if (number := callers.get(line.depth - 1)) is not None:
                caller = rows[number]
                is_open = self._is_open.get((caller.file, caller.line), bool(self.is_short))
                rows[number] = caller._replace(is_open=is_open)
                if not is_open:
                    closed_at = caller.depth
                    continue
                is_new_file = line.file not in (caller.file, rows[-1].file)
                is_new_file &= rows[-1].depth <= line.depth
            statement, band, place = None, None, (line.file, line.line)
            key: tuple[object, ...] = (caller and caller.key, place)
            if line.statement is not None:
                statement, band = watch.statements[line.statement], band_of[line.statement]
                key, callers[line.depth] = (statement.span,), len(rows)
            is_repeated = bool(rows) and (rows[-1].file, rows[-1].line) == place
            name = PureWindowsPath(line.file).name[:40]  # This knows both kinds of slash.
            origin = line.origin(name if is_new_file else "")
            rows.append(Row(key, *place, line.text, line.depth, statement, band, origin))
            for note in () if is_repeated else findings.get(place, ()):
                rows.append(Row((key, note.id), *place, line.text, line.depth, None, finding=note))
        return rows

    def _annotated(self, watch: Watch) -> list[AnnotatedLine]:
        shape = watch.excerpts, [each.span for each in watch.statements]
        if shape != self._lines_of:
            self._lines_of, self._lines, self._main_of = shape, annotated_lines(watch), None
        if not self.is_short:
            return self._lines
        # They are chosen anew ever more rarely, so that the rows hold still.
        state = watch.steady_passes.bit_length(), watch.ending, len(watch.findings), self._wanted
        if state != self._main_of:
            self._main_of, self._main = state, main_lines(watch, self._lines, self._wanted)
        return self._main

    def _open_what_matters(self, watch: Watch, findings: Mapping[Place, object]) -> None:
        statements = watch.statements
        least_ms = OPENS_AT * max(watch.pass_ms or 0, watch.pass_host_ms or 0)
        heavy = [(each.file, each.line) for each in statements if weight_ms(each) >= least_ms]
        marked = [s for s in statements if s.calls_model or (s.file, s.line) in findings]
        for place in (*heavy, *_ancestors(watch, marked)):
            self._is_open.setdefault(place, True)


def _ancestors(watch: Watch, statements: Iterable[Statement]) -> set[Place]:
    places = set()
    for each in statements:
        while each.parent is not None:
            each = watch.statements[each.parent]
            places.add((each.file, each.line))
    return places
