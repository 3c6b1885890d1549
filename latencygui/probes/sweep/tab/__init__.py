"""Shows how latency, throughput and memory change with one thing."""

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QComboBox, QHeaderView, QLineEdit, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import SPEED_UP
from latencygui.probes.sweep import present
from latencygui.probes.sweep.result import SweepResult
from latencygui.probes.sweep.spec import (
    VARIABLES,
    SweepSpec,
    check_request,
    format_value,
    name_value,
    parse_spec,
)
from latencygui.probes.sweep.tab.curves import Curves
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.recording import Result
from latencygui.records.settings import with_one_prompt
from latencygui.ui.theme import current_theme, font
from latencygui.ui.widgets.answer import NextStep
from latencygui.ui.widgets.basic import Label, captioned, card, column, plain_tooltip
from latencygui.ui.widgets.probe_tab import ProbeTab
from latencygui.ui.widgets.tables import PlainTable

_AXES_HELP = (
    "Which axes of the main input to set, counted from 0, such as 1 or 2,3. "
    "Leave it empty to have them inferred."
)


class PointsTable(PlainTable):
    def __init__(self) -> None:
        super().__init__(present.titles(SweepResult("batch", ())), figures=())
        self.setAccessibleName("The points of the sweep")
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.header().setStretchLastSection(True)

    def show_sweep(self, sweep: SweepResult) -> None:
        theme, chosen, scrolled = current_theme(), self.chosen, self.verticalScrollBar().value()
        self.clear()
        self.set_columns(present.titles(sweep), present.figure_columns(sweep))
        for point, (*cells, note) in zip(sweep.points, present.rows(sweep), strict=True):
            item = self.add_row(*cells, point.error or note, name=cells[0])
            item.setToolTip(len(cells), plain_tooltip(point.error or ""))
            if point.error:
                colour = theme.muted if point.state == "not-tried" else theme.alert
                item.setForeground(len(cells), QColor(colour))
            if point.value == sweep.best:
                for index in range(self.columnCount()):
                    item.setFont(index, font(bold=True))
        self.choose(chosen)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)


class Tab(ProbeTab[SweepResult]):
    kind = "sweep"
    run_text = "Sweep"
    purpose = (
        "How do latency, throughput and memory change with the batch, the input's size, the "
        "threads, a pause between calls, or the prompt and the new tokens of a model that "
        "generates?\n\nGive a latency budget to find the best value within it. Running out "
        "of memory only ends the curve."
    )

    def __init__(self, engine: Engine) -> None:
        content, over = QWidget(), QComboBox()
        for name, variable in VARIABLES.items():
            over.addItem(variable.title, name)
        values, budget, axes = _text_field("", 26), _text_field("none", 7), _text_field("auto", 6)
        axes.setToolTip(plain_tooltip(_AXES_HELP))
        controls = [
            *captioned("Over", over),
            *captioned("Values", values),
            *captioned("Budget, ms", budget),
            *captioned("Axes", axes),
        ]
        super().__init__(engine, content, controls)
        self.over, self.values, self.budget, self.axes = over, values, budget, axes
        self._typed_values = {name: variable.usual for name, variable in VARIABLES.items()}
        self._show_values()
        over.currentIndexChanged.connect(self._show_values)
        values.textChanged.connect(self._remember_values)
        for field in (values, budget, axes):
            field.returnPressed.connect(self.run.click)

        self.method = Label(role="muted", scale=0.92, wrap=True)
        self.curves, self.points = Curves(), PointsTable()
        self.curves.setMinimumHeight(150)
        curves, points = (card(column(part, margin=3)) for part in (self.curves, self.points))
        parts = ((curves, 4), (points, 3), self.method)
        content.setLayout(column(*parts, spacing=5))

    def options(self) -> SweepSpec:
        text = self.budget.text().strip().removesuffix("ms")
        try:
            budget_ms = float(text) if text else None
        except ValueError:
            raise Failure(
                "usage", f"Cannot read the budget {text[:40]!r}. Write milliseconds, as in 16.7."
            ) from None
        axes = self.axes.text() if self.axes.isEnabled() else ""
        check_request(self.over.currentData(), self._status.settings)
        return parse_spec(self.over.currentData(), self.values.text(), budget_ms, axes)

    def show_status(self, status: Status) -> None:
        before = self.shown
        super().show_status(status)
        if status.is_opened and self.shown and self.shown is not before:
            sweep = self.shown.data  # the controls must not speak of another sweep
            self.over.setCurrentIndex(self.over.findData(sweep.over))
            self.values.setText(",".join(format_value(point.value) for point in sweep.points))
            self.budget.setText(format_value(sweep.budget_ms) if sweep.budget_ms else "")

    def show_result(self, result: Result[SweepResult]) -> None:
        sweep = result.data
        # A request's columns leave the table little room for a cause.
        causes = present.errors(sweep)[:1] if sweep.generates else []
        self.answer.say(present.headline(sweep), " ".join([*present.details(sweep), *causes]))
        self.method.setText(" ".join(present.method(sweep)))
        self.curves.show_sweep(sweep)
        self.points.show_sweep(sweep)

    def next_step(self, result: SweepResult) -> NextStep:
        point, setting = present.suggested(result), VARIABLES[result.over].setting
        if not (point and self._status.request and (setting or self._takes_one_shape())):
            return self.lead_to(SPEED_UP)
        changes = with_one_prompt(
            {setting: point.value} if setting else {"inputs": (point.inputs,)}
        )
        text = f"Plot {name_value(result.over, point.value)} live"
        return NextStep(text, lambda: self.plot_live(changes), "Measures it on the Latency tab.")

    def _takes_one_shape(self) -> bool:
        """Tells whether a point's shape, typed as the input, makes the call that was swept."""
        conditions = self.shown.conditions if self.shown else None
        if conditions is None or conditions.settings.generate:
            return False
        specs = conditions.settings.inputs or conditions.workload.input_specs
        return len(specs) == 1 and parse_input(specs[0]).kind == "tensor"

    def _show_values(self) -> None:
        name = self.over.currentData()
        self.values.setText(self._typed_values[name])
        self.axes.setEnabled(VARIABLES[name].setting is None)
        self.axes.clear()

    def _remember_values(self, text: str) -> None:
        self._typed_values[self.over.currentData()] = text


def _text_field(hint: str, characters: int) -> QLineEdit:
    field = QLineEdit()
    field.setPlaceholderText(hint)
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * characters))
    return field
