"""Chooses the statements that get a band in the plot, and a colour that they keep."""

from collections.abc import Sequence

from PySide6.QtGui import QColor

from latencygui.probes.watch.own_time import children_of, weight_ms
from latencygui.probes.watch.result import Statement, Watch
from latencygui.probes.watch.tab.passes import MOST_BANDS
from latencygui.ui.theme import DARK, current_theme

# These are Okabe and Ito's hues, in an order that keeps the similar ones apart.
_LIGHT_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd1e")
_DARK_COLOURS = ("#2f8fd0", "#e69f00", "#1fb58a", "#d58ab4", "#8fd0f5", "#f0742a", "#e3d84a")
LEAST_SHARE = 0.005
LEAST_INNER_SHARE = 0.02
MOST_OF_IT = 0.75
MOST_OF_IT_INSIDE = 0.5  # Once a call is opened, its largest part may be only a wrapper.
GROWTH = 1.25  # The bands are chosen again when the run has grown so much.


def band_colour(band: int | None) -> QColor:
    """Returns a band's colour, or the grey of everything else."""
    is_dark = current_theme() is DARK
    if band is None:
        return QColor("#6b747e" if is_dark else "#aab2bb")
    return QColor((_DARK_COLOURS if is_dark else _LIGHT_COLOURS)[band])


class Bands:
    def __init__(self) -> None:
        self.by_span: dict[int, int] = {}  # in the order of the source
        self._run: int | None = None
        self._passes = 0

    def follow(self, watch: Watch) -> None:
        """Chooses anew ever more rarely, because each change has all passes summed again."""
        is_settled = watch.run == self._run and watch.steady_passes < self._passes * GROWTH
        if is_settled and watch.ending == "running":
            return
        self._run, self._passes = watch.run, watch.steady_passes
        chosen = _largest(watch.statements)
        bands = {each.span: self.by_span[each.span] for each in chosen if each.span in self.by_span}
        free = (band for band in range(MOST_BANDS) if band not in bands.values())
        for each in chosen:
            if each.span not in bands:
                bands[each.span] = next(free)
        self.by_span = {
            each.span: bands[each.span] for each in watch.statements if each.span in bands
        }


def _largest(statements: Sequence[Statement]) -> list[Statement]:
    """Returns the largest top statements. One that is most of the pass gives way to its parts."""
    children = children_of(statements)
    weights = [weight_ms(each) for each in statements]

    def total(indices: list[int]) -> float:
        return sum(weights[index] for index in indices)

    chosen = list(children[None])
    whole = total(chosen)
    opened: list[int] = []
    while chosen:
        top = max(chosen, key=weights.__getitem__)
        is_most = weights[top] >= (MOST_OF_IT_INSIDE if opened else MOST_OF_IT) * whole
        if not is_most or total(children[top]) <= MOST_OF_IT_INSIDE * weights[top]:
            break
        chosen.remove(top)
        chosen += children[top]
        opened.append(top)
    # The band of an opened statement is what its parts leave.
    sizes = {index: weights[index] - total(children[index]) for index in opened}
    sizes |= {index: weights[index] for index in chosen}
    large = [
        index
        for index in sorted(sizes, key=sizes.__getitem__, reverse=True)
        if sizes[index]
        >= whole * (LEAST_SHARE if statements[index].parent is None else LEAST_INNER_SHARE)
    ]
    return [statements[index] for index in large[:MOST_BANDS]]
