"""Keeps the passes of one loop or function, since any of them may turn out to be the pass."""

from array import array
from collections import Counter
from typing import NamedTuple

from latencygui.probes.watch.worker.notes import Sighting, Site

MOST_ROWS = 2000
MOST_DEPTH = 40
MOST_CELLS = 100_000  # of one that is not the pass
MOST_CELLS_IN_ALL = 2_000_000
MOST_SIGHTINGS = 500  # of a kind
STATEMENT, FETCH, EMPTY_CACHE = "statement", "fetch", "empty_cache"
HEAD_SIZE, CELL_SIZE = 4, 4

Cell = list[int]  # a row's own count, host ns and cost ns, without its children's


class Row(NamedTuple):
    """Stands for a statement, as reached through its parents."""

    parent: int  # -1 at the top
    site: int
    part: str


class Seen(NamedTuple):
    number: int  # of the pass
    row: int
    sighting: Sighting


class Room:
    """Counts the cells that all candidates together may still keep."""

    cells = MOST_CELLS_IN_ALL


class Candidate:
    def __init__(self, number: int, site: Site, room: Room) -> None:
        self.number, self.site = number, site
        self.rows: list[Row] = []
        self.passes = self.total_ns = self.first_ns = 0
        self.began_ns = self.first_ended_ns = self.ended_ns = 0
        self.outer: Candidate | None = None  # the nearest that has repeated around it
        self.inner_ns: Counter[Candidate] = Counter()  # the loops in it, however deep
        self.last_statement = 0  # the site that its latest whole turn ended with
        self.calls_model = self.is_chosen = self.has_lost_rows = False
        self.had_overlap = False  # Two threads or tasks have been in it at once.
        self.seen: list[Seen] = []
        # Each pass adds its start, flags, mode and number of cells, and then its rows' cells.
        self.heads, self.cells = array("q"), array("q")
        self.missed = 0  # passes that were not kept, while it was not the pass
        self._room, self._kept = room, (0, 0)
        self._index: dict[tuple[int, int, str], int] = {}
        self._depths: list[int] = []
        self._adopted: dict[tuple[int, int, int], int] = {}
        self._seen_counts: Counter[type] = Counter()

    @property
    def steady_ns(self) -> int:
        """Returns its time but for the first pass, which may be mostly set-up."""
        return self.total_ns - self.first_ns

    def row(self, parent: int, site: int, part: str = STATEMENT) -> int:
        """Returns a row's number. Past a limit, an inner one falls to its parent."""
        if (found := self._index.get((parent, site, part))) is not None:
            return found
        depth = self._depths[parent] + 1 if parent >= 0 else 0
        if depth and (len(self.rows) >= MOST_ROWS or depth >= MOST_DEPTH):
            self.has_lost_rows = True
            return parent
        self._index[parent, site, part] = len(self.rows)
        self.rows.append(Row(parent, site, part))
        self._depths.append(depth)
        return len(self.rows) - 1

    def adopt(self, parent: int, inner: "Candidate", row: int) -> int:
        """Returns the number here of a row of `inner`, which ran under `parent`."""
        if (found := self._adopted.get((parent, inner.number, row))) is None:
            own = inner.rows[row]
            above = parent if own.parent < 0 else self.adopt(parent, inner, own.parent)
            found = self._adopted[parent, inner.number, row] = self.row(above, own.site, own.part)
        return found

    def add_pass(self, began_ns: int, flags: int, mode: int, cells: dict[int, Cell]) -> None:
        is_whole = self._kept == (len(self.heads), len(self.cells)) and not self.missed
        has_room = is_whole and self._room.cells > 0 and len(self.cells) < MOST_CELLS * CELL_SIZE
        if not (has_room or self.is_chosen):
            self.missed += 1
            return
        self.heads.extend((began_ns, flags, mode, len(cells)))
        for row, cell in cells.items():
            self.cells.extend((row, *cell))
        if has_room:
            self._room.cells -= len(cells)
            self._kept = (len(self.heads), len(self.cells))

    def add_sighting(self, row: int, sighting: Sighting) -> None:
        self._seen_counts[type(sighting)] += 1
        if self._seen_counts[type(sighting)] <= MOST_SIGHTINGS:
            self.seen.append(Seen(self.passes, row, sighting))

    def forget_surplus(self) -> None:
        """Keeps only the first passes, once the rest have been handed on."""
        if len(self.heads) > self._kept[0]:
            self.missed += (len(self.heads) - self._kept[0]) // HEAD_SIZE
            del self.heads[self._kept[0] :], self.cells[self._kept[1] :]
