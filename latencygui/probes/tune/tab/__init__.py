"""Shows the candidates for a speed-up and their code, and applies one to the live plot."""

from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSpinBox, QSplitter, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.received_files import ReceivedFiles
from latencygui.engine.status import Status
from latencygui.probes import BREAKDOWN
from latencygui.probes.tune import present
from latencygui.probes.tune.out_folder import write_folder
from latencygui.probes.tune.recipe import Recipe, recipe_settings, recipe_title
from latencygui.probes.tune.result import Candidate, TuneResult, is_accepted
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.tab.table import CandidatesTable
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.records.settings import PROMPTS
from latencygui.storage.privacy import shareable
from latencygui.ui.dialogs.files import ask_for_folder
from latencygui.ui.widgets.answer import NextStep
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

FOR_REQUESTS = (
    "What makes this model generate faster, on this machine?\n\n"
    "This tries a static cache, a CUDA graph of the decoding step, other attention, torch.compile "
    "and more. Each one's tokens are fed back to the original. Results appear as they come."
)


class ShortSpinBox(QDoubleSpinBox):
    def textFromValue(self, value: float) -> str:
        """Leaves out the trailing zeros."""
        return super().textFromValue(value).rstrip("0").rstrip(self.locale().decimalPoint())

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(self.fontMetrics().horizontalAdvance("0000"), 0)


class Tab(ProbeTab[TuneResult]):
    kind = "tune"
    run_text = "Find a speed-up"
    purpose = (
        "What makes this model faster, on this machine?\n\n"
        "This tries fp16, int8, CUDA graphs, ONNX Runtime, torch.compile and more, "
        "cheap ones first. Each must give the original's outputs. Results appear as they come."
    )

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        budget, tolerance, may_compile = QSpinBox(), ShortSpinBox(), QCheckBox("&Compile")
        budget.setRange(1, 36_000)
        budget.setValue(int(TuneSpec.budget_s))
        budget.setSuffix(" s")
        tolerance.setDecimals(6)
        tolerance.setSingleStep(0.001)
        tolerance.setValue(TuneSpec.tolerance)
        tolerance.setToolTip("The largest error in a part of the output, as a share of that part.")
        may_compile.setChecked(True)
        may_compile.setToolTip("Also try torch.compile and AOTInductor, which take the longest.")
        for_outputs = captioned("Tolerance", tolerance)
        super().__init__(engine, content, [*captioned("Budget", budget), *for_outputs, may_compile])
        self._for_outputs = for_outputs
        self.budget, self.tolerance, self.may_compile = budget, tolerance, may_compile
        self._picked: str | None = None  # until the user picks one, the best is shown

        self.caveats = Label(role="muted", scale=0.92, wrap=True)
        self.candidates = CandidatesTable()
        self.candidates.currentItemChanged.connect(self._pick)
        self.title = Label(bold=True, wrap=True)
        self.about = Label(role="muted", wrap=True)
        self.code = CodeView("The speed-up as code")
        self.apply = button("Apply to the live plot", self._apply)
        self.copy = button("C&opy", self._copy)
        self.copy.setAccessibleName("Copy")  # The menu of buttons would show the ampersand.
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
        content.setLayout(column((down, 1), self.caveats))

    def options(self) -> TuneSpec:
        tolerance, budget_s = self.tolerance.value(), self.budget.value()
        return TuneSpec(tolerance, budget_s, self.may_compile.isChecked(), sends_files=True)

    def start(self) -> None:
        self._picked = None
        super().start()

    def show_status(self, status: Status) -> None:
        generates = bool(status.settings.generate)
        self.purpose = FOR_REQUESTS if generates else Tab.purpose
        for widget in self._for_outputs:  # The precision sets the tolerance of logits.
            widget.setVisible(not generates)
        super().show_status(status)
        self._enable_apply()

    def show_result(self, result: Result[TuneResult]) -> None:
        self.answer.say(present.answer(result.data), present.why_rows_read_higher(result.data))
        self.caveats.setText(keep_units(" ".join(present.notes(result))))
        first = next((each.id for each in result.data.ranked()), None)
        self.candidates.show_candidates(result.data, self._picked or first)
        self._show_chosen()

    def next_step(self, result: TuneResult) -> NextStep | None:
        if self._files():
            meaning = "The winner's code and the files that it needs, to run without latencygui."
            return NextStep("Save as a folder…", self._ask_to_save, meaning)
        nothing_helps = result.is_complete and not (result.best or result.ran_out_of_budget)
        if nothing_helps or self._status.request is None:
            return self.lead_to(BREAKDOWN)
        if result.best or not result.is_complete:
            meaning = "Only the latest finished search keeps the files for a folder."
            return NextStep("Search again", self.start, meaning)
        longer_s = int(min(max(2 * result.budget_s, TuneSpec.budget_s), self.budget.maximum()))
        return NextStep(f"Search for {longer_s} s", lambda: self._search_for(longer_s))

    def _search_for(self, budget_s: int) -> None:
        self.budget.setValue(budget_s)
        self.start()

    def _files(self) -> ReceivedFiles | None:
        files = self._status.files
        return files if files and self.result and files.result_data is self.result.data else None

    def _ask_to_save(self) -> None:
        assert self.shown
        shown, files = self.shown, self._files()

        def save(folder: Path) -> None:
            try:
                self.announced.emit(write_folder(folder, shown.data, files, shown.environment))
            except Failure as failure:
                self.failed.emit(failure)

        ask_for_folder(self, "Save the winner in a folder", save)

    def _chosen(self) -> Candidate | None:
        return self.shown.data.candidate(self.candidates.chosen) if self.shown else None

    def _pick(self) -> None:
        self._picked = self.candidates.chosen
        self._show_chosen()

    def _show_chosen(self) -> None:
        chosen = self._chosen()
        self.title.setText(recipe_title(chosen.id) if chosen else "")
        self.about.setText(keep_units(present.explain(chosen)) if chosen else "")
        self.code.show_code(chosen.code if is_accepted(chosen) else "")
        self.copy.setEnabled(is_accepted(chosen))
        self.copy_script.setEnabled(is_accepted(chosen))
        self._enable_apply()

    def _enable_apply(self) -> None:
        status = self.engine.status
        is_live = status.request is not None and not status.is_occupied
        self.apply.setEnabled(is_live and is_accepted(self._chosen()))

    def _apply(self) -> None:
        chosen = self._chosen()
        assert chosen and self.shown and self.shown.conditions
        wanted = recipe_settings(Recipe(chosen.id.split("+")), self.shown.conditions.settings)
        keys = ["speedups", "cudnn_benchmark", "threads"]
        if bool(wanted.generate) != bool(self.engine.status.settings.generate):
            # A speed-up suits a request or a forward pass, and not both.
            keys += ["generate", *PROMPTS, "fresh_lengths", "inputs", "feedback", "vary_shapes"]
        self.plot_live({key: getattr(wanted, key) for key in keys})

    def _copy(self) -> None:
        self.code.copy_all()
        self.announced.emit("Copied the speed-up's code")

    def _copy_script(self) -> None:
        if is_accepted(chosen := self._chosen()):
            QGuiApplication.clipboard().setText(shareable(chosen.snippet))
            self.announced.emit("Copied the script")
