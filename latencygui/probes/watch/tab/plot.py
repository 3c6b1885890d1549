"""Shows the passes as a plot that can be zoomed and dragged, and lets the user pick one."""

import math
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPointF, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent

from latencygui.probes.watch.result import Budget
from latencygui.probes.watch.tab.passes import Clock, Passes, is_inspected, pass_ms
from latencygui.probes.watch.tab.plot_painter import Legend, PlotPainter, plot_area
from latencygui.records.recording import Run
from latencygui.text.wording import duration
from latencygui.ui.theme import font
from latencygui.ui.widgets.zoomable import Zoomable

FEWEST_SHOWN = 20
COLUMN_PIXELS = 2
REACH_PIXELS = 4  # A click finds the slowest pass this near, so that a thin spike can be hit.
CATCH_UP_MS = 30
_ZOOM_KEYS = {Qt.Key.Key_Plus: 2, Qt.Key.Key_Equal: 2, Qt.Key.Key_Minus: 0.5}
_STEP_KEYS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class PassPlot(Zoomable):
    picked_changed = Signal()
    zoom_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Time of each pass")
        self.setAccessibleDescription("Left and right pick a pass. Plus and minus zoom.")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFont(font(0.88))
        self.setMinimumSize(self.fontMetrics().height() * 16, self.fontMetrics().height() * 8)
        self.passes = Passes()
        self.clock: Clock = "cost_ms"
        self.picked: int | None = None  # a position in `passes`
        self._legend: Legend = ()
        self._budget: Budget | None = None
        self._length: float | None = None  # of the view; None shows all
        self._end: float | None = None  # of the view; None follows the newest pass
        self._catching_up = QTimer(self, singleShot=True, interval=CATCH_UP_MS)
        self._catching_up.timeout.connect(self._redraw)

    @property
    def is_zoomed(self) -> bool:
        return self._length is not None

    @property
    def shown(self) -> tuple[float, float]:
        count = max(len(self.passes), FEWEST_SHOWN)
        end = self._end or count
        return end - (self._length or count), end

    def forget_passes(self) -> None:
        self.passes = Passes()
        self.show_all()
        self.pick(None)

    def show_passes(
        self, runs: Sequence[Run], bands: Mapping[int, int], legend: Legend, budget: Budget | None
    ) -> None:
        self.passes.pull(runs)
        self.passes.set_bands(bands)
        self._legend, self._budget = legend, budget
        self._redraw()

    def set_clock(self, clock: Clock) -> None:
        self.clock = clock
        self._redraw()
        self.picked_changed.emit()

    def show_all(self) -> None:
        self._length = self._end = None
        self.zoom_changed.emit()
        self.update()

    def pick(self, position: int | None) -> None:
        if position != self.picked:
            self.picked = position
            self.picked_changed.emit()
            self.update()

    def pick_slowest(self) -> None:
        """Picks the slowest pass in view, apart from the script's first, which is always slow."""
        first, end = self.shown
        first = max(first, 1 if len(self.passes) > 1 else 0)
        self.pick(self.passes.slowest(math.floor(first), math.ceil(end), self.clock))

    def name_pass(self, position: int) -> str:
        run, number = self.passes.locate(position)
        return f"Pass {number:,}" + (f" of run {run.number}" if len(self.passes.runs) > 1 else "")

    def x_of(self, position: float) -> float:
        area, (first, end) = plot_area(self), self.shown
        return area.left() + (position - first) / (end - first) * area.width()

    def _position_at(self, x: float) -> float:
        area, (first, end) = plot_area(self), self.shown
        return first + (x - area.left()) / area.width() * (end - first)

    def _pass_near(self, x: float) -> int | None:
        is_wide = self.x_of(1) - self.x_of(0) > REACH_PIXELS
        reach = 0 if is_wide else REACH_PIXELS
        first, last = (math.floor(self._position_at(x + by)) for by in (-reach, reach))
        return self.passes.slowest(first, last + 1, self.clock)

    def _redraw(self) -> None:
        if not self.passes.catch_up(self.clock):
            self._catching_up.start()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        first, end = self.shown
        most = max(1, int(plot_area(self).width() / COLUMN_PIXELS))
        stacks = self.passes.stacks(math.floor(first), math.ceil(end), most, self.clock)
        with QPainter(self) as painter:
            plot = PlotPainter(painter, self, stacks, self.shown, self._budget)
            plot.paint(self.passes, self.clock, self._legend, self.picked)

    def _move_view(self, zoom: float = 1, about_x: float | None = None, shift_x: float = 0) -> None:
        (first, end), count = self.shown, len(self.passes)
        length = max((end - first) / zoom, FEWEST_SHOWN)
        if length >= count:
            self.show_all()
            return
        if about_x is not None:
            fixed = self._position_at(about_x)
        else:
            fixed = end if self.picked is None else self.picked
        shift = shift_x / plot_area(self).width() * length
        end = max(fixed + (end - fixed) * length / (end - first) + shift, length)
        self._length, self._end = length, None if end >= count else end
        self.zoom_changed.emit()
        self.update()

    def _tip(self, point: QPointF) -> str:
        if (position := self._pass_near(point.x())) is None:
            return ""
        run, number = self.passes.locate(position)
        rows = run.samples.view(number, number + 1)
        took = duration(float(pass_ms(run, rows, self.clock)[0]))
        slowed = ", slowed by latencygui to look closer" if is_inspected(rows)[0] else ""
        hint = "Click to see its lines. Scroll to zoom, and drag to pan."
        return f"{self.name_pass(position)}: {took}{slowed}\n{hint}"

    def _click(self, point: QPointF) -> None:
        self.pick(self._pass_near(point.x()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, last = Qt.Key(event.key()), len(self.passes) - 1
        if key in _ZOOM_KEYS:
            self._move_view(_ZOOM_KEYS[key])
        elif key == Qt.Key.Key_Home:
            self.show_all()
        elif key == Qt.Key.Key_Escape:
            self.pick(None)
        elif key in _STEP_KEYS and last >= 0:
            wanted = last if self.picked is None else self.picked + _STEP_KEYS[key]
            self.pick(min(max(wanted, 0), last))
        else:
            super().keyPressEvent(event)
