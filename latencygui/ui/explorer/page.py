"""Joins the parts of the Latency tab, and shows them the run that is in focus."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QSplitter, QToolButton, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.findings.run_report import RunReport
from latencygui.probes import BREAKDOWN, SPEED_UP
from latencygui.records.model import LIVE_SOURCE, ModelInfo, Workload
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings, with_one_prompt
from latencygui.records.source import parse_source
from latencygui.text.tokens import run_figures, token_notes
from latencygui.text.wording import describe_settings, describe_subject
from latencygui.ui.dialogs.annotation import AnnotationDialog
from latencygui.ui.explorer.model_bar import ModelBar
from latencygui.ui.explorer.request_bar import RequestBar
from latencygui.ui.explorer.runs_table import NAME_COLUMN, RunsTable
from latencygui.ui.explorer.settings_panel import SettingsPanel
from latencygui.ui.explorer.side_panel import SidePanel
from latencygui.ui.plots.view import Mode, PlotView
from latencygui.ui.preferences import (
    LOG_SCALE,
    MORE_SETTINGS,
    RUNS_TABLE,
    Preference,
    keep_position,
)
from latencygui.ui.widgets.answer import Answer, NextStep, probe_step
from latencygui.ui.widgets.basic import (
    ElidedLabel,
    button,
    card,
    column,
    connect_commands,
    row,
)

HOVER_HINT = "Point to read, click to pick a run, drag to pan, scroll to zoom."


class ExplorerPage(QWidget):
    run_shown = Signal()
    probe_wanted = Signal(str)

    def __init__(self, engine: Engine, commands: Mapping[str, QAction]) -> None:
        super().__init__()
        self._engine, self._commands = engine, commands
        self._status = Status()
        self.model_bar = ModelBar()
        self.script_name = ElidedLabel(scale=1.15, bold=True)
        self.script_name.hide()
        self.request_bar = RequestBar()
        self.settings = SettingsPanel()
        self.answer = Answer()
        self.plots = PlotView()
        self.readout = ElidedLabel(HOVER_HINT, "muted", scale=0.92)
        self.side = SidePanel()
        self.table = RunsTable()
        self.buttons: dict[str, QPushButton] = {}
        for name in ("open", "start", "stop", "clear", "export"):
            self.buttons[name] = button(commands[name].iconText(), commands[name].trigger)
        self._lay_out()
        self.model_bar.changed.connect(self.change)
        self.settings.changed.connect(self.change)
        self.request_bar.changed.connect(self._apply)
        self.side.headline.profile_wanted.connect(commands["busy"].trigger)
        self.side.findings.tried.connect(self._try)
        self.side.findings.pointed_at.connect(self.plots.highlight)
        self.side.findings.zoom_wanted.connect(self.plots.zoom_to_finding)
        self._connect_commands()
        self.plots.hovered.connect(lambda text: self.readout.setText(text or HOVER_HINT))
        self.plots.run_clicked.connect(self.table.selectRow)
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
            "busy": self._engine.profile_busy_time,
            "copy_code": self.side.code.text.copy_all,
        }
        connect_commands(commands, handlers)
        self.settings.more.toggled.connect(commands["more"].setChecked)
        _keep_switch(commands["more"], MORE_SETTINGS, self.settings.more.setChecked)
        _keep_switch(commands["log"], LOG_SCALE, plots.set_log)
        _keep_switch(commands["runs"], RUNS_TABLE, self.table.setVisible)
        commands["runs"].triggered.connect(lambda on: (self.table if on else plots).setFocus())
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
        runs, *views = (self._switch(name) for name in ("runs", "follow", "all", "log"))
        footer = row(runs, (self.readout, 1), *views, spacing=6)
        across = QSplitter()
        across.addWidget(card(column((self.plots, 1), footer, spacing=0, margin=2)))
        across.addWidget(self.side)
        down = QSplitter(Qt.Orientation.Vertical)
        down.addWidget(across)
        down.addWidget(self.table)
        for splitter, sizes in ((across, [960, 300]), (down, [400, 120])):
            splitter.setChildrenCollapsible(False)
            splitter.setSizes(sizes)
            for index, size in enumerate(sizes):
                splitter.setStretchFactor(index, size // 100)
        keep_position(across, "beside-plots")
        keep_position(down, "below-plots")
        top = row(open_button, (self.model_bar, 1), (self.script_name, 1), *transport)
        controls = (top, self.request_bar, self.settings)
        self.setLayout(column(*controls, self.answer, (down, 1), spacing=4))

    def _switch(self, command: str) -> QToolButton:
        switch = QToolButton()
        switch.setDefaultAction(self._commands[command])
        switch.setAutoRaise(True)
        return switch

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
        self._commands["runs"].setIconText(f"Runs ({len(self._status.reports):,})")
        if self.side.pages.isHidden():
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

    def _try(self, changes: dict[str, Any]) -> None:
        self._apply(changes)
        if self._status.phase in ("idle", "paused"):
            self._engine.start()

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
            f"stopwatch {report.stopwatch}, true cost {report.cost}{tokens}. "
            f"{self.side.notes.text()}"
        )

    def _show_focused_run(self) -> None:
        status, report = self._status, self.report
        conditions = report.summary.conditions if report else None
        is_script = conditions is not None and conditions.is_script
        self.side.show_report(report, status)
        self.answer.say(*_explain(report))
        self.answer.offer(self._next_step(report) if report and not is_script else None)
        has_model = status.request is not None or not is_script
        for part in (self.model_bar, self.settings, self.buttons["start"], self.buttons["clear"]):
            part.setVisible(has_model)
        self.script_name.setVisible(not has_model)
        self.script_name.setText(conditions.model.name if conditions else "")
        self.plots.show_runs(status.recording, status.reports, self.focused_row)
        if status.is_opened:
            self._show_recorded_settings(conditions)
        else:
            self._show_live_settings()
        self.model_bar.setEnabled(not status.is_opened)
        self.settings.further.setEnabled(not status.is_opened)
        self.settings.remove_speedups.setVisible(not status.is_opened)
        self.run_shown.emit()

    def _next_step(self, report: RunReport) -> NextStep | None:
        """Leads to a true stopwatch first, and then to where the time goes or to less of it."""
        found = {finding.id for finding in report.findings}
        if report.summary.timer_ms is None or self._status.is_occupied:
            return None
        is_true = report.summary.conditions.stopwatch_is_true
        if "async-illusion" in found or not (is_true or report.summary.latency):
            text = "Switch synchronize on"
            if self._status.request and not self._status.settings.synchronize:
                return NextStep(text, lambda: self._try({"synchronize": True}))
            if (
                self._status.is_opened
                and self._recorded_run_with_flipped("synchronize") is not None
            ):
                return NextStep(text, lambda: self.change("synchronize", True))
        if self._status.request is None:
            return NextStep("Open your own model…", self._commands["open"].trigger)
        if self._status.request.source == LIVE_SOURCE:  # No other process can load it.
            return None
        return probe_step(
            SPEED_UP if "launch-bound" in found else BREAKDOWN, self.probe_wanted.emit
        )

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


def _explain(report: RunReport | None) -> tuple[str, str]:
    """Returns the answer and its reason. For tokens, the stopwatch comes up only as a warning."""
    if report is None:
        return "No call has been timed yet.", ""
    summary = report.summary
    misleads = summary.levels or any(each.id == "async-illusion" for each in report.findings)
    sentences = [report.sentence] if misleads or not summary.times_tokens else []
    return report.answer, " ".join([*sentences, *token_notes(summary)])


def _keep_switch(command: QAction, kept: Preference[bool], apply: Callable[[bool], None]) -> None:
    command.setChecked(kept.read())
    apply(command.isChecked())
    command.toggled.connect(apply)
    command.toggled.connect(lambda on: kept.write(on))
