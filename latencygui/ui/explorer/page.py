"""Joins the parts of the Latency tab, and shows them the run that is in focus."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QSplitter, QTabWidget, QToolButton, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.findings.run_report import RunReport
from latencygui.records.model import ModelInfo, Workload
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings
from latencygui.records.source import parse_source
from latencygui.text.tokens import run_figures
from latencygui.text.wording import caveats, describe_settings, describe_subject, parameter_count
from latencygui.ui.dialogs.annotation import AnnotationDialog
from latencygui.ui.explorer.code_panel import CodePanel
from latencygui.ui.explorer.findings_panel import FindingsPanel
from latencygui.ui.explorer.headline import Headline
from latencygui.ui.explorer.model_bar import ModelBar
from latencygui.ui.explorer.request_bar import RequestBar, with_one_prompt
from latencygui.ui.explorer.runs_table import NAME_COLUMN, RunsTable
from latencygui.ui.explorer.settings_panel import SettingsPanel
from latencygui.ui.explorer.text_panel import TextPanel
from latencygui.ui.plots.view import Mode, PlotView
from latencygui.ui.preferences import LOG_SCALE, MORE_SETTINGS, Preference, keep_position
from latencygui.ui.widgets.basic import (
    ElidedLabel,
    Label,
    button,
    card,
    column,
    connect_commands,
    row,
)
from latencygui.ui.widgets.flags import without_flags

HOVER_HINT = "Point at the plot to read an iteration. Drag to pan, scroll to zoom."


class ExplorerPage(QWidget):
    run_shown = Signal()

    def __init__(self, engine: Engine, commands: Mapping[str, QAction]) -> None:
        super().__init__()
        self._engine, self._commands = engine, commands
        self._status = Status()
        self.model_bar = ModelBar()
        self.script_name = ElidedLabel(scale=1.15, bold=True)
        self.script_name.hide()
        self.notes = Label(role="muted", scale=0.92, wrap=True)
        self.request_bar = RequestBar()
        self.settings = SettingsPanel()
        self.headline = Headline()
        self.plots = PlotView()
        self.readout = ElidedLabel(HOVER_HINT, "muted", scale=0.92)
        self.findings = FindingsPanel()
        self.code = CodePanel()
        self.generated = TextPanel()
        self.table = RunsTable()
        self.buttons: dict[str, QPushButton] = {}
        for name in ("open", "start", "stop", "clear", "export"):
            role = "primary" if name == "start" else ""
            self.buttons[name] = button(commands[name].iconText(), commands[name].trigger, role)
        self._lay_out()
        self.model_bar.changed.connect(self.change)
        self.settings.changed.connect(self.change)
        self.request_bar.changed.connect(self._apply)
        self.findings.tried.connect(self._apply)
        self.findings.pointed_at.connect(self.plots.highlight)
        self.findings.zoom_wanted.connect(self.plots.zoom_to_finding)
        self._connect_commands()
        self.plots.hovered.connect(lambda text: self.readout.setText(text or HOVER_HINT))
        self.table.selectionModel().selectionChanged.connect(self._show_focused_run)
        self.table.activated.connect(self._activate_cell)
        self.table.addActions([commands["annotate"], commands["zoom_run"]])

    def _connect_commands(self) -> None:
        plots, commands = self.plots, self._commands
        handlers: dict[str, Callable[[], object]] = {
            "follow": lambda: self._toggle_mode("follow"),
            "all": lambda: self._toggle_mode("all"),
            "zoom_in": lambda: plots.zoom_by(2),
            "zoom_out": lambda: plots.zoom_by(0.5),
            "zoom_run": self._zoom_to_run,
            "annotate": self._annotate,
            "generate": self.request_bar.flip,
            "copy_code": self.code.text.copy_all,
        }
        connect_commands(commands, handlers)
        self.settings.more.toggled.connect(commands["more"].setChecked)
        _keep_switch(commands["more"], MORE_SETTINGS, self.settings.more.setChecked)
        _keep_switch(commands["log"], LOG_SCALE, plots.set_log)
        plots.mode_changed.connect(self._show_mode)
        self._show_mode(plots.mode)

    def _toggle_mode(self, mode: Mode) -> None:
        self.plots.set_mode(mode if self._commands[mode].isChecked() else "free")

    def _activate_cell(self, cell: QModelIndex) -> None:
        self._commands["annotate" if cell.column() == NAME_COLUMN else "zoom_run"].trigger()

    def _annotate(self) -> None:
        if report := self.report:
            AnnotationDialog(self.window(), self._engine, report.summary).open()

    def _zoom_to_run(self) -> None:
        if (index := self.focused_row) is not None:
            self.plots.zoom_to(*self.plots.timeline.span(index))

    def _show_mode(self, mode: str) -> None:
        for name in ("follow", "all"):
            self._commands[name].setChecked(mode == name)

    def _lay_out(self) -> None:
        open_button, *transport = self.buttons.values()
        self.buttons["start"].setMinimumWidth(self.fontMetrics().horizontalAdvance("Resume") + 44)
        footer = row((self.readout, 1), spacing=2)
        for name in ("follow", "all", "log"):
            switch = QToolButton()
            switch.setDefaultAction(self._commands[name])
            switch.setAutoRaise(True)
            footer.addWidget(switch)
        footer.setContentsMargins(8, 0, 0, 0)
        self._side_tabs = QTabWidget()
        self._side_tabs.tabBar().setAccessibleName("Findings or code")
        self._side_tabs.addTab(self.findings, "Findings")
        self._side_tabs.addTab(self.code, "Code")
        self.side = QWidget()
        self.side.setLayout(column((self._side_tabs, 1), self.generated, spacing=4))
        across = QSplitter()
        across.addWidget(card(column((self.plots, 1), footer, spacing=0, margin=3)))
        across.addWidget(self.side)
        down = QSplitter(Qt.Orientation.Vertical)
        down.addWidget(across)
        down.addWidget(self.table)
        for splitter, sizes in ((across, [925, 335]), (down, [400, 100])):
            splitter.setChildrenCollapsible(False)
            splitter.setSizes(sizes)
            for index, size in enumerate(sizes):
                splitter.setStretchFactor(index, size // 100)
        keep_position(across, "beside-plots")
        keep_position(down, "below-plots")
        top = row(open_button, (self.model_bar, 1), (self.script_name, 1), *transport)
        controls = (top, self.notes, self.request_bar, self.settings)
        self.setLayout(column(*controls, self.headline, (down, 1), spacing=5))

    @property
    def focused_row(self) -> int | None:
        """Returns the row of the run that the figures describe: the selected one, or the latest."""
        rows, count = self.table.selected_rows(), len(self._status.reports)
        if rows and rows[-1] < count:
            return rows[-1]
        return count - 1 if count else None

    @property
    def report(self) -> RunReport | None:
        return None if (index := self.focused_row) is None else self._status.reports[index]

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        is_new_recording = status.recording is not before.recording
        if is_new_recording or status.reports is not before.reports:
            self.table.show_reports(status.reports, is_new_recording)
        if is_new_recording:
            self.plots.show_runs(status.recording, (), None)
            self.plots.set_mode("all" if status.is_opened else "follow")
            with_knee = [index for index, each in enumerate(status.reports) if each.summary.knee]
            if status.is_opened and with_knee:  # Such a run tells the most.
                self.table.selectRow(with_knee[0])
        elif len(status.reports) > len(before.reports):
            self.table.clearSelection()
            self.table.scrollToBottom()
        if status == before:
            self.plots.show_runs(status.recording, status.reports, self.focused_row)
        else:
            self._show_focused_run()

    def mirror_commands(self) -> None:
        """Makes the buttons follow their commands."""
        for name, each in self.buttons.items():
            each.setEnabled(self._commands[name].isEnabled())
            each.setText(self._commands[name].iconText())
        if self.side.isHidden():
            self._commands["copy_code"].setEnabled(False)
        self._commands["generate"].setChecked(self.request_bar.is_generating)
        if not self.request_bar.can_flip:
            self._commands["generate"].setEnabled(False)

    def change(self, key: str, value: Any) -> None:
        if not self._status.is_opened:
            self._apply({key: value})
        elif (index := self._recorded_run_with_flipped(key)) is not None:
            self.table.selectRow(index)

    def _apply(self, changes: dict[str, Any]) -> None:
        self._engine.change(**with_one_prompt(changes))

    def caption(self) -> str:
        """Returns the words that go above an exported picture."""
        report = self.report
        if report is None:
            return ""
        conditions = report.summary.conditions
        tokens = "".join(
            f", {each.title.lower()} {each.value}" for each in run_figures(report.summary)
        )
        return (
            f"{describe_subject(conditions)}. "
            f"Run {report.summary.number} ({describe_settings(conditions)}): "
            f"stopwatch {report.stopwatch}, true cost {report.cost}{tokens}. {self.notes.text()}"
        )

    def _show_focused_run(self) -> None:
        status, report = self._status, self.report
        conditions = report.summary.conditions if report else None
        self.headline.show_report(report, status.is_opened)
        has_figures = report is not None and report.summary.timer_ms is not None
        findings = report.findings if report and has_figures else None
        is_script = conditions is not None and conditions.is_script
        self.findings.show_findings(findings, can_try=not status.is_opened)
        self._side_tabs.setTabText(0, f"Findings ({len(findings)})" if findings else "Findings")
        self.code.show_loop(None if is_script else conditions)
        self.generated.show_text(report.summary.observations.text if report else None)
        self.side.setVisible(not is_script)
        has_model = status.request is not None or not is_script
        for part in (self.model_bar, self.settings, self.buttons["start"], self.buttons["clear"]):
            part.setVisible(has_model)
        self.script_name.setVisible(not has_model)
        self.script_name.setText(conditions.model.name if conditions else "")
        self.plots.show_runs(status.recording, status.reports, self.focused_row)
        self.notes.setText(without_flags(_describe_model(status, conditions)))
        if status.is_opened:
            self._show_recorded_settings(conditions)
        else:
            self._show_live_settings()
        self.model_bar.setEnabled(not status.is_opened)
        self.settings.further.setEnabled(not status.is_opened)
        self.settings.remove_speedups.setVisible(not status.is_opened)
        self.run_shown.emit()

    def _show_live_settings(self) -> None:
        status = self._status
        settings, latest = status.settings, status.chosen
        if latest:  # What was left to the model or to torch shows as what they chose.
            open_keys = (key for key, value in vars(settings).items() if value is None)
            chosen = {key: getattr(latest.settings, key) for key in open_keys}
            settings = dataclasses.replace(settings, **chosen)
        matches = (each for each in status.devices if settings.device in (None, each.id, each.kind))
        device = next(matches, None)
        if latest and device and device.id == latest.device.id:
            device = latest.device
        if device:
            settings = dataclasses.replace(settings, device=device.id)
        workload = latest.workload if latest else Workload()
        model = status.recording.model
        if (
            status.request
            and not latest
            and any(run.conditions.is_script for run in status.recording.runs)
        ):  # It is not loaded yet.
            model = ModelInfo(parse_source(status.request.source).title(), status.request.source)
        self.model_bar.show_model(model, settings, workload, status.devices)
        last = status.reports[-1].summary if status.reports else None
        open_model = model if status.request else None
        self.request_bar.show_request(open_model, status.settings, last, is_recorded=False)
        self.settings.show_settings(settings, device.inert if device else {})

    def _show_recorded_settings(self, conditions: Conditions | None) -> None:
        if conditions is None:
            self.settings.show_settings(Settings(), {})
            self.request_bar.show_request(None, Settings(), None, is_recorded=True)
            return
        settings, device = conditions.settings, conditions.device
        self.model_bar.show_model(conditions.model, settings, conditions.workload, [device])
        self.request_bar.show_request(conditions.model, settings, None, is_recorded=True)
        self.settings.show_settings(settings, device.inert)
        for key, toggle in self.settings.toggles.items():
            if key not in device.inert and self._recorded_run_with_flipped(key) is None:
                toggle.set_unavailable("Not recorded the other way")

    def _recorded_run_with_flipped(self, key: str) -> int | None:
        """Returns the row of the run that differs from the focused one in just this setting."""
        if (report := self.report) is None:
            return None
        conditions = report.summary.conditions
        flipped: dict[str, Any] = {key: not getattr(conditions.settings, key)}
        wanted = dataclasses.replace(conditions.settings, **flipped), conditions.workload
        for index, other in enumerate(self._status.reports):
            if (other.summary.conditions.settings, other.summary.conditions.workload) == wanted:
                return index
        return None


def _describe_model(status: Status, conditions: Conditions | None) -> str:
    recording = status.recording
    model = conditions.model if conditions else recording.model
    if model is None:
        return ""
    if conditions and conditions.is_script:
        return f"A call here is one pass of {model.name}. Its lines and findings are under Watch."
    facts = [PureWindowsPath(model.source).name]  # This knows both kinds of slash.
    facts += [model.architecture] if model.architecture not in ("", model.source) else []
    facts.append(parameter_count(model.parameters))
    if conditions is None:
        return " ".join([f"{', '.join(facts)}.", *model.notes])
    if model.stored_dtype and model.stored_dtype != conditions.settings.dtype:
        facts.append(f"stored as {model.stored_dtype}")
    if conditions.workload.input_origin:
        facts.append(f"input: {conditions.workload.input_origin}")
    text = " ".join([f"{', '.join(facts)}.", *caveats(conditions)])
    if not status.is_opened:
        return text
    torch = f" with torch {recording.environment.torch}" if recording.environment else ""
    return f"Recorded {recording.created[:10]} on {conditions.device.name}{torch}. {text}"


def _keep_switch(command: QAction, kept: Preference[bool], apply: Callable[[bool], None]) -> None:
    command.setChecked(kept.read())
    apply(command.isChecked())
    command.toggled.connect(apply)
    command.toggled.connect(lambda on: kept.write(on))
