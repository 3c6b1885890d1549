"""Tells whether two recordings took different loops for the pass."""

from latencygui.probes.compare.scripts.matching import tokens
from latencygui.probes.compare.scripts.result import ScriptSide, file_name
from latencygui.probes.watch.result import Loop


def loop_place(loop: Loop) -> str:
    return file_name(loop.file) + ("" if loop.kind == "script" else f":{loop.line}")


def are_other_loops(first: ScriptSide, other: ScriptSide) -> bool:
    if (first.loop.kind == "script") != (other.loop.kind == "script"):
        return True
    tops = [
        {tokens(e.source) for e in side.lines if e.parent is None and e.part == "statement"}
        for side in (first, other)
    ]
    if 2 * len(tops[0] & tops[1]) > max(map(len, tops)):
        return False
    return bool(unchosen_twin(first, other) or unchosen_twin(other, first))


def unchosen_twin(side: ScriptSide, other: ScriptSide) -> Loop | None:
    """Finds the loop that is the pass of `side` among the other's, unless it is the pass there."""
    own, twins = _with_header(side.loop, side), _with_header(side.loop, other)
    if len(own) == len(twins):
        twins = [twins[own.index(side.loop)]]
    return None if _where(other.loop) in map(_where, twins) else next(iter(twins), None)


def _where(loop: Loop) -> tuple[str, int, str]:
    return loop.file, loop.line, loop.kind


def _with_header(loop: Loop, side: ScriptSide) -> list[Loop]:
    every = {_where(each): each for each in (*side.loops, side.loop)}
    header = tokens(loop.source)
    return [each for _, each in sorted(every.items()) if tokens(each.source) == header]
