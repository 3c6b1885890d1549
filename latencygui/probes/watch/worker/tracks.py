"""Follows each thread or task from mark to mark, and turns its time into passes.

The time between two marks goes to the running statement. When a loop's turn or a function's call
ends, its statements make one pass of it, and are added to the statement that it ran under.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.candidate import (
    EMPTY_CACHE,
    FETCH,
    STATEMENT,
    Candidate,
    Cell,
    Room,
)
from latencygui.probes.watch.worker.notes import Collection, Inspected, ModelCall, Sighting
from latencygui.probes.watch.worker.sources import Sources
from latencygui.records.samples import GC_RAN, INSPECTED

MOST_SIGHTINGS = 5000  # in one scope
_OPERATION_MASK = (1 << layout.OPERATION_BITS) - 1
_FLAGS: dict[type, int] = {Inspected: INSPECTED, Collection: GC_RAN}


@dataclass(slots=True)
class _Scope:
    """Holds one call of a function, or one turn of a loop, that is under way."""

    owner: Candidate
    began_ns: int
    mode: int
    is_resumed: bool = False  # A generator has woken in the middle of this turn.
    row: int = -1
    cell: Cell = field(default_factory=lambda: [0, 0, 0])
    statement: int = -1  # the site of the latest
    cells: dict[int, Cell] = field(default_factory=dict)
    sightings: list[tuple[int, Sighting]] = field(default_factory=list)
    inner_ns: dict[Candidate, int] = field(default_factory=dict)
    flags: int = 0
    has_lost_time: bool = False

    def go_to(self, site: int, part: str, count: int) -> None:
        self.row = row = self.owner.row(-1, site, part)
        self.cell = self.cells.setdefault(row, [0, 0, 0])
        self.cell[0] += count


@dataclass(slots=True)
class _Track:
    host_ns: int
    gpu_ns: int = layout.NO_GPU  # when all its work so far had ended
    is_paused: bool = False
    scopes: list[_Scope] = field(default_factory=list)


class Tracks:
    def __init__(self, sources: Sources, take_sighting: Callable[[int], Sighting | None]) -> None:
        self.candidates: dict[int, Candidate] = {}
        self.mode = 0
        self.marks = 0
        self._sites, self._take_sighting = sources.sites, take_sighting
        self._tracks: dict[int, _Track] = {}
        self._room = Room()

    def candidate(self, site: int) -> Candidate:
        if site not in self.candidates:
            self.candidates[site] = Candidate(site, self._sites[site], self._room)
        return self.candidates[site]

    def follow(self, marks: Iterable[tuple[int, int, int, int, int]]) -> None:
        for key, host_ns, gpu_ns, code, _ in marks:
            operation, number = code & _OPERATION_MASK, code >> layout.OPERATION_BITS
            track = self._tracks.get(key)
            if operation == layout.MODE:
                self.mode = number
            elif operation == layout.NOTE:
                self._note(track, self._take_sighting(number))
            else:
                if track is None:
                    track = self._tracks[key] = _Track(host_ns)
                self.marks += 1
                _charge(track, host_ns, gpu_ns)
                track.is_paused = operation == layout.PAUSE
                if operation not in (layout.PAUSE, layout.GO_ON):
                    self._move(track, operation, number)
                if not track.scopes:
                    del self._tracks[key]

    def close_all(self, now_ns: int) -> None:
        """Ends what was running when the script died. Of that, only the whole script counts."""
        for track in self._tracks.values():
            _charge(track, now_ns, layout.LOST if track.gpu_ns >= 0 else layout.NO_GPU)
            while track.scopes:
                self._close(track, is_pass=track.scopes[-1].owner.site.kind == "module")
        self._tracks.clear()

    def running_sites(self) -> list[int]:
        """Returns the innermost statement of each track, the oldest track first."""
        tops = [track.scopes[-1] for track in self._tracks.values()]
        return [top.owner.rows[top.row].site for top in tops if top.row >= 0]

    def _note(self, track: _Track | None, sighting: Sighting | None) -> None:
        if track and sighting and (scope := track.scopes[-1]).row >= 0:
            scope.flags |= _FLAGS.get(type(sighting), 0)
            if not isinstance(sighting, Inspected) and len(scope.sightings) < MOST_SIGHTINGS:
                scope.sightings.append((scope.row, sighting))

    def _move(self, track: _Track, operation: int, number: int) -> None:
        site, scopes = self._sites[number], track.scopes
        if operation in (layout.AT, layout.BACK):
            owner = site.function if site.loop < 0 else site.loop
            scope = scopes[-1] if scopes and scopes[-1].owner.number == owner else None
            scope = scope or self._reach(track, owner)
            scope.go_to(number, STATEMENT, operation == layout.AT)
            scope.statement = max(scope.statement, number)
        elif operation == layout.ENTER:
            self._open(track, number).go_to(number + 1, STATEMENT, 1)
        elif operation == layout.TURN:
            self._turn(track, number)
        elif operation == layout.EMPTY_CACHE:
            if self._unwind_to(track, number):
                scopes[-1].go_to(number, EMPTY_CACHE, 1)
        elif self._unwind_to(track, site.function, are_passes=operation == layout.SUSPEND):
            self._close(track, is_pass=True)

    def _turn(self, track: _Track, loop: int) -> None:
        if self._unwind_to(track, loop):
            scope = track.scopes[-1]
            if not scope.is_resumed:
                scope.owner.last_statement = scope.statement
                self._close(track, is_pass=True)
                scope = self._open(track, loop)
        else:
            scope = self._reach(track, loop)
        scope.is_resumed, scope.statement = False, -1
        scope.go_to(loop, FETCH, 1)

    def _reach(self, track: _Track, owner: int) -> _Scope:
        """Makes this function or loop the innermost, as after a `break` or in a woken generator."""
        if self._unwind_to(track, owner):
            return track.scopes[-1]
        site = self._sites[owner]
        if site.kind == "loop":
            outer = self._reach(track, site.function if site.loop < 0 else site.loop)
            outer.go_to(owner, STATEMENT, 0)
        scope = self._open(track, owner)
        scope.is_resumed = True
        return scope

    def _unwind_to(self, track: _Track, owner: int, are_passes: bool = False) -> bool:
        """Closes what lies inside the latest scope of `owner`, if its present call has one."""
        scopes, function = track.scopes, self._sites[owner].function
        for depth in range(len(scopes) - 1, -1, -1):
            if scopes[depth].owner.number == owner:
                while len(scopes) > depth + 1:
                    self._close(track, are_passes or _is_nearly_whole(scopes[-1]))
                return True
            if scopes[depth].owner.number == function:
                break
        return False

    def _open(self, track: _Track, site: int) -> _Scope:
        track.scopes.append(_Scope(self.candidate(site), track.host_ns, self.mode))
        return track.scopes[-1]

    def _close(self, track: _Track, is_pass: bool) -> None:
        scope = track.scopes.pop()
        owner, outer = scope.owner, track.scopes[-1] if track.scopes else None
        cost_ns = sum(cell[2] for cell in scope.cells.values())
        if is_pass and scope.cells and all(each.owner is not owner for each in track.scopes):
            self._add_pass(track, scope, cost_ns)
        if outer is None or outer.row < 0:
            return
        outer.flags |= scope.flags
        outer.has_lost_time |= scope.has_lost_time
        if owner.site.kind == "loop":
            scope.inner_ns[owner] = cost_ns
        for inner, inner_ns in scope.inner_ns.items():
            outer.inner_ns[inner] = outer.inner_ns.get(inner, 0) + inner_ns
        adopt, is_import = outer.owner.adopt, owner.site.kind == "module"
        for row, (count, host_ns, row_cost_ns) in scope.cells.items():
            # The lines of an imported file would crowd out the script's own.
            there = outer.row if is_import else adopt(outer.row, owner, row)
            cell = outer.cells.setdefault(there, [0, 0, 0])
            cell[0] += count if outer.owner.rows[there].site == owner.rows[row].site else 0
            cell[1] += host_ns
            cell[2] += row_cost_ns
        for row, sighting in scope.sightings[: MOST_SIGHTINGS - len(outer.sightings)]:
            there = outer.row if is_import else adopt(outer.row, owner, row)
            outer.sightings.append((there, sighting))

    def _add_pass(self, track: _Track, scope: _Scope, cost_ns: int) -> None:
        owner, mode = scope.owner, self.mode
        was_toggled = scope.mode & layout.USES_GPU and (scope.mode ^ mode) & layout.TOGGLE_BITS
        if (scope.has_lost_time or was_toggled) and owner.site.kind != "module":
            return
        if scope.has_lost_time or was_toggled:
            mode |= layout.HAS_UNSEEN_WORK
        if not owner.passes:
            owner.first_ns, owner.began_ns = cost_ns, scope.began_ns
            owner.first_ended_ns = track.host_ns
        owner.had_overlap |= scope.began_ns < owner.ended_ns
        for row, sighting in scope.sightings:
            owner.add_sighting(row, sighting)
            owner.calls_model |= isinstance(sighting, ModelCall)
        # A look at a few turns hardly slows a whole script, which has no other pass to show.
        flags = scope.flags & ~INSPECTED if owner.site.kind == "module" else scope.flags
        owner.add_pass(scope.began_ns, flags, mode, scope.cells)
        owner.passes, owner.ended_ns = owner.passes + 1, track.host_ns
        owner.total_ns += cost_ns
        if scope.inner_ns:
            owner.inner_ns.update(scope.inner_ns)
        repeating = (each.owner for each in reversed(track.scopes) if each.owner.passes)
        owner.outer = next(repeating, None)


def _is_nearly_whole(scope: _Scope) -> bool:
    """Tells whether a turn that left its loop came as far as the turn before it did."""
    return scope.statement >= scope.owner.last_statement and not scope.is_resumed


def _charge(track: _Track, host_ns: int, gpu_ns: int) -> None:
    """Gives the time since the track's last mark to its running statement."""
    cost_ns = took_ns = max(0, host_ns - track.host_ns)
    if gpu_ns == layout.UNCHANGED:
        cost_ns, gpu_ns = 0 if track.gpu_ns >= 0 else took_ns, track.gpu_ns
    elif gpu_ns >= 0 and track.gpu_ns >= 0:
        gpu_ns = max(gpu_ns, track.gpu_ns)  # Another stream may still be working.
        cost_ns = gpu_ns - track.gpu_ns
    if track.scopes:
        scope = track.scopes[-1]
        scope.has_lost_time |= layout.LOST in (gpu_ns, track.gpu_ns)
        if not track.is_paused:
            scope.cell[1] += took_ns
            scope.cell[2] += cost_ns
    track.host_ns, track.gpu_ns = host_ns, gpu_ns
