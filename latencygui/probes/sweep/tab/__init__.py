"""How latency, throughput and memory change with one thing."""

from typing import Any

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QComboBox, QHeaderView, QLineEdit, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes.sweep import present as sweep
from latencygui.probes.sweep.spec import VARIABLES, figure, probe_options
from latencygui.probes.sweep.tab.curves import Curves
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.ui.theme import current_theme, font
from latencygui.ui.widgets.basic import Label, captioned, card, column, keep_units, plain_tooltip
from latencygui.ui.widgets.probe_tab import ProbeTab
from latencygui.ui.widgets.tables import PlainTable

_AXES_HELP = (
    "Which axes of the main input to set, counted from 0, such as 1 or 2,3. "
    "Leave it empty to have them inferred."
)


class PointsTable(PlainTable):
    def __init__(self) -> None:
        super().__init__(sweep.titles("batch"), figures=range(5))
        self.setAccessibleName("The points of the sweep")
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.header().setStretchLastSection(True)

    def show_sweep(self, data: sweep.Entry) -> None:
        theme, chosen, scrolled = current_theme(), self.chosen, self.verticalScrollBar().value()
        self.clear()
        self.setHeaderLabels(sweep.titles(data["over"]))
        for point, (*cells, note) in zip(data["points"], sweep.rows(data), strict=True):
            item = self.add_row(*cells, point["error"] or note, name=cells[0])
            item.setToolTip(len(cells), plain_tooltip(point["error"] or ""))
            if point["error"]:
                colour = theme.muted if point["state"] == "not-tried" else theme.alert
                item.setForeground(len(cells), QColor(colour))
            if point["value"] == data["best"]:
                for index in range(self.columnCount()):
                    item.setFont(index, font(bold=True))
        self.choose(chosen)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)


class Tab(ProbeTab):
    kind = "sweep"
    run_text = "Sweep"
    purpose = (
        "How do latency, throughput and memory change with the batch, the input's size, the "
        "threads, or a pause between calls?\n\nGive a latency budget to find the best value "
        "within it. Running out of memory only ends the curve."
    )

    def __init__(self, engine: Engine) -> None:
        content, over = QWidget(), QComboBox()
        for name, variable in VARIABLES.items():
            over.addItem(variable.title, name)
        values, budget, axes = _field("", 26), _field("none", 7), _field("auto", 6)
        axes.setToolTip(plain_tooltip(_AXES_HELP))
        controls = [
            *captioned("Over", over),
            *captioned("Values", values),
            *captioned("Budget, ms", budget),
            *captioned("Axes", axes),
        ]
        super().__init__(engine, content, controls)
        self.over, self.values, self.budget, self.axes = over, values, budget, axes
        self._typed = {name: variable.usual for name, variable in VARIABLES.items()}
        self._show_values()
        over.currentIndexChanged.connect(self._show_values)
        values.textChanged.connect(self._keep_values)
        for field in (values, budget, axes):
            field.returnPressed.connect(self.run.click)

        self.headline = Label(scale=1.25, bold=True, wrap=True)
        self.details = Label(wrap=True)
        self.method = Label(role="muted", scale=0.92, wrap=True)
        self.curves, self.points = Curves(), PointsTable()
        self.curves.setMinimumHeight(150)
        shares = ((self.curves, 4), (self.points, 3))
        cards = [(card(column(part, margin=3)), share) for part, share in shares]
        content.setLayout(column(self.headline, self.details, *cards, self.method, spacing=5))

    def options(self) -> dict[str, Any]:
        text = self.budget.text().strip().removesuffix("ms")
        try:
            budget_ms = float(text) if text else None
        except ValueError:
            raise Failure(
                "usage", f"Cannot read the budget {text[:40]!r}. Write milliseconds, as in 16.7."
            ) from None
        axes = self.axes.text() if self.axes.isEnabled() else ""
        return probe_options(self.over.currentData(), self.values.text(), budget_ms, axes)

    def show_status(self, status: Status) -> None:
        before = self.result
        super().show_status(status)
        if status.is_opened and self.result and self.result is not before:
            data = self.result.data  # the controls must not speak of another sweep
            self.over.setCurrentIndex(self.over.findData(data["over"]))
            self.values.setText(",".join(figure(point["value"]) for point in data["points"]))
            self.budget.setText(figure(data["budget_ms"]) if data["budget_ms"] else "")

    def show_result(self, result: Result) -> None:
        data = result.data
        self.headline.setText(keep_units(sweep.headline(data)))
        self.details.setText(" ".join(sweep.details(data)))
        self.method.setText(" ".join(sweep.method(data)))
        self.curves.show_sweep(data)
        self.points.show_sweep(data)

    def _show_values(self) -> None:
        name = self.over.currentData()
        self.values.setText(self._typed[name])
        self.axes.setEnabled(VARIABLES[name].setting is None)
        self.axes.clear()

    def _keep_values(self, text: str) -> None:
        self._typed[self.over.currentData()] = text


def _field(hint: str, characters: int) -> QLineEdit:
    field = QLineEdit()
    field.setPlaceholderText(hint)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * characters))
    return field
