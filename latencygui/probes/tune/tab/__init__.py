"""The search for a speed-up: its candidates, their code, and a way to try one live."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSpinBox, QSplitter, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes.tune import present as words
from latencygui.probes.tune import spec as tune
from latencygui.probes.tune.tab.table import CandidatesTable
from latencygui.records.recording import Result
from latencygui.storage.privacy import shareable
from latencygui.ui.widgets.basic import (
    STRETCH,
    Label,
    button,
    captioned,
    card,
    column,
    keep_units,
    row,
)
from latencygui.ui.widgets.code_view import CodeView
from latencygui.ui.widgets.probe_tab import ProbeTab


class Tab(ProbeTab):
    kind = "tune"
    run_text = "Find a speed-up"
    purpose = (
        "What makes this model faster, on this machine?\n\n"
        "This tries fp16, channels_last, CUDA graphs, torch.compile and more, alone and together, "
        "cheap ones first. Each must give the original's outputs. Results appear as they come."
    )

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        budget, tolerance, may_compile = QSpinBox(), QDoubleSpinBox(), QCheckBox("torch.compile")
        budget.setRange(1, 36_000)
        budget.setValue(int(tune.DEFAULT_BUDGET_S))
        budget.setSuffix(" s")
        tolerance.setDecimals(6)
        tolerance.setSingleStep(0.001)
        tolerance.setValue(tune.DEFAULT_TOLERANCE)
        tolerance.setToolTip("The largest error in a part of the output, as a share of that part.")
        may_compile.setChecked(True)
        may_compile.setToolTip("Also try compiling, which takes most of the time.")
        controls = [*captioned("Budget", budget), *captioned("Tolerance", tolerance), may_compile]
        super().__init__(engine, content, controls)
        self.budget, self.tolerance, self.may_compile = budget, tolerance, may_compile
        self._picked: str | None = None  # until the user picks one, the best is shown
        self._shown: words.Entry | None = None

        self.figure = Label(role="truth", scale=1.9, bold=True)
        self.headline = Label(wrap=True)
        self.caveats = Label(role="muted", scale=0.92, wrap=True)
        self.candidates = CandidatesTable()
        self.candidates.currentItemChanged.connect(self._pick)
        self.title = Label(bold=True, wrap=True)
        self.about = Label(role="muted", wrap=True)
        self.code = CodeView("The speed-up as code")
        self.apply = button("Apply to the live plot", self._apply, "primary")
        self.copy = button("Copy", self.code.copy_all)
        self.copy.setToolTip(
            "To paste once your model is on its device and in eval mode, but not yet called."
        )
        self.copy_script = button("Copy as a script", self._copy_script)
        self.copy_script.setToolTip("With the lines that load the model and call it.")
        self._lay_out(content)

    def _lay_out(self, content: QWidget) -> None:
        buttons = row(self.apply, self.copy, self.copy_script, STRETCH)
        about = column(self.title, self.about, STRETCH, buttons)
        down = QSplitter(Qt.Orientation.Vertical)
        down.addWidget(card(column(self.candidates, margin=2)))
        down.addWidget(card(row((about, 2), (self.code, 3), spacing=16, margin=8)))
        down.setChildrenCollapsible(False)
        down.setSizes([300, 190])
        top = row(self.figure, (self.headline, 1), spacing=12)
        content.setLayout(column(top, (down, 1), self.caveats))

    def options(self) -> dict[str, Any]:
        may_compile = self.may_compile.isChecked()
        return tune.probe_options(self.tolerance.value(), self.budget.value(), may_compile)

    def start(self) -> None:
        self._picked = None
        super().start()

    def show_status(self, status: Status) -> None:
        super().show_status(status)
        self._enable_apply()

    def show_result(self, result: Result) -> None:
        data = result.data
        figure, sentence = words.headline(data)
        self.figure.setText(figure)
        self.headline.setText(keep_units(sentence))
        self.caveats.setText(keep_units(" ".join(words.notes(result))))
        first = next((each["id"] for each in words.ranked(data)), None)
        self.candidates.show_candidates(data, self._picked or first)
        self._show_chosen(data)

    def _pick(self) -> None:
        self._picked = self.candidates.chosen
        if self.result:
            self._show_chosen(self.result.data)

    def _show_chosen(self, data: words.Entry) -> None:
        self._shown = shown = words.candidate(data, self.candidates.chosen)
        self.title.setText(tune.title(shown["id"]) if shown else "")
        self.about.setText(keep_units(words.explain(shown)) if shown else "")
        is_usable = bool(shown and shown["accepted"])
        self.code.show_code(shown["code"] if shown and is_usable else "")
        for each in (self.copy, self.copy_script):
            each.setEnabled(is_usable)
        self._enable_apply()

    def _enable_apply(self) -> None:
        status = self.engine.status
        is_live = status.request is not None and status.phase not in ("loading", "probing")
        self.apply.setEnabled(is_live and bool(self._shown and self._shown["accepted"]))

    def _apply(self) -> None:
        assert self._shown and self.result and self.result.conditions
        recipe = self._shown["id"].split("+")
        self.engine.change(**tune.changes(recipe, self.result.conditions.settings))
        self.engine.start()
        self.live_wanted.emit()

    def _copy_script(self) -> None:
        assert self._shown
        QGuiApplication.clipboard().setText(shareable(self._shown["snippet"]))
