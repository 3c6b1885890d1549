"""Asks what to export, and in which form."""

from collections.abc import Sequence

from PySide6.QtWidgets import QCheckBox, QRadioButton, QWidget

from latencygui.records.recording import Run
from latencygui.ui.dialogs.base import Dialog
from latencygui.ui.preferences import DECIMAL_COMMA
from latencygui.ui.widgets.basic import column

KINDS = {
    "iterations": "CSV, one row per &iteration",
    "runs": "CSV, one row per &run",
    "spans": "CSV, one row per s&tatement or token",
    "html": "Report (&HTML)",
    "png": "The plot as &PNG",
    "svg": "The plot as &SVG",
}
_SPANS = {True: "s&tatement of each pass", False: "&token of each request"}  # by `is_script`


class ExportDialog(Dialog):
    def __init__(
        self, parent: QWidget, selected_runs: int, has_runs: bool, runs: Sequence[Run]
    ) -> None:
        super().__init__(parent, "Export")
        self.kinds = {kind: QRadioButton(text) for kind, text in KINDS.items()}
        which = "selected run" if selected_runs == 1 else "selected runs"
        self.selected_only = QCheckBox(f"&Only the {which}")
        self.decimal_comma = QCheckBox("Semicolons and &decimal commas (1,5 for 1.5)")
        self.decimal_comma.setChecked(DECIMAL_COMMA.read())
        self._has_selection = selected_runs > 0
        self.add_accept_button("Choose a file…")
        kinds = column(*self.kinds.values())
        options = column(self.selected_only, self.decimal_comma)
        self.setLayout(column(kinds, options, self.buttons, spacing=16, margin=16))
        for kind, choice in self.kinds.items():
            choice.setEnabled(has_runs or kind == "html")
            choice.toggled.connect(self._enable_options)
        spans = {_SPANS[run.conditions.is_script] for run in runs if len(run.spans)}
        self.kinds["spans"].setVisible(bool(spans))
        if len(spans) == 1:
            self.kinds["spans"].setText(f"CSV, one row per {spans.pop()}")
        self.kinds["iterations" if has_runs else "html"].setChecked(True)

    @property
    def kind(self) -> str:
        return next((kind for kind, choice in self.kinds.items() if choice.isChecked()), "")

    def _enable_options(self) -> None:
        is_table = self.kind in ("iterations", "runs", "spans")
        self.decimal_comma.setEnabled(is_table)
        self.selected_only.setEnabled(is_table and self._has_selection)
