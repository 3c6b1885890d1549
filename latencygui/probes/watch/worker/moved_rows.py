"""Finds where a row's time goes now that some functions and loops run without marks."""

from collections.abc import Sequence

from latencygui.probes.watch.worker.candidate import FETCH, Row
from latencygui.probes.watch.worker.notes import Site


def present_rows(rows: Sequence[Row], sites: Sequence[Site], is_off: memoryview) -> list[int]:
    """Returns, for each row, the one that stands for it, which is mostly itself.

    A row with no mark falls to its parent, and the rows under it move up. What an early look saw at
    the old row belongs to the new one.
    """
    numbers = {row: number for number, row in enumerate(rows)}
    present: list[int] = []
    for number, row in enumerate(rows):
        if row.parent < 0:
            present.append(number)
        elif _has_no_mark(row, sites, is_off):
            present.append(present[row.parent])
        else:
            present.append(numbers.get(row._replace(parent=present[row.parent]), number))
    return present


def _has_no_mark(row: Row, sites: Sequence[Site], is_off: memoryview) -> bool:
    loop = row.site if row.part == FETCH else sites[row.site].loop
    while loop >= 0 and not is_off[loop]:
        loop = sites[loop].loop
    return loop >= 0 or bool(is_off[sites[row.site].function])
