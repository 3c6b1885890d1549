"""The one screen that answers "how long does my model take?"."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSplitter, QTabWidget, QToolButton, QWidget

from latencygui.engine.status import Status
from latencygui.findings.run_report import RunReport
from latencygui.records.model import Workload
from latencygui.records.recording import Conditions, DeviceInfo
from latencygui.records.settings import Settings
from latencygui.text.wording import (
    caveats,
    describe_settings,
    describe_subject,
    parameter_count,
)
from latencygui.ui.explorer.code_panel import CodePanel
from latencygui.ui.explorer.findings_panel import FindingsPanel
from latencygui.ui.explorer.headline import Headline
from latencygui.ui.explorer.model_bar import ModelBar
from latencygui.ui.explorer.runs_table import WORDS_COLUMN, RunsTable
from latencygui.ui.explorer.toggles import SettingsPanel
from latencygui.ui.plots.view import PlotView
from latencygui.ui.preferences import Key, keep_position, recall, remember
from latencygui.ui.shell.menus import connect_commands
from latencygui.ui.widgets.basic import ElidedLabel, Label, button, card, column, row

HOVER_HINT = "Point at the plot to read an iteration. Drag to pan, scroll to zoom."


class ExplorerPage(QWidget):
    changed = Signal(dict)

    def __init__(self, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._status = Status()
        self.model_bar = ModelBar()
        self.notes = Label(role="muted", scale=0.92, wrap=True)
        self.settings = SettingsPanel()
        self.headline = Headline()
        self.plots = PlotView()
        self.readout = ElidedLabel(HOVER_HINT, "muted", scale=0.92)
        self.findings = FindingsPanel()
        self.code = CodePanel()
        self.table = RunsTable()
        self._actions = actions
        self.buttons = {
            name: button(
                actions[name].iconText(), actions[name].trigger, "primary" * (name == "start")
            )
            for name in ("open", "start", "stop", "clear", "export")
        }
        self._lay_out()
        self.model_bar.changed.connect(self.change)
        self.settings.changed.connect(self.change)
        self.findings.tried.connect(self.changed)
        self.findings.pointed_at.connect(self.plots.highlight)
        self.findings.shown.connect(self.plots.zoom_to_finding)
        self._connect_actions()
        self.plots.hovered.connect(lambda text: self.readout.setText(text or HOVER_HINT))
        self.table.selectionModel().selectionChanged.connect(self._show_focus)
        self.table.activated.connect(
            lambda cell: actions[
                "annotate" if cell.column() == WORDS_COLUMN else "zoom_run"
            ].trigger()
        )
        self.table.addActions([actions["annotate"], actions["zoom_run"]])

    def _connect_actions(self) -> None:
        plots, actions = self.plots, self._actions
        connect_commands(
            actions,
            {
                "follow": lambda: plots.set_mode(
                    "follow" if actions["follow"].isChecked() else "free"
                ),
                "all": lambda: plots.set_mode("all" if actions["all"].isChecked() else "free"),
                "zoom_in": lambda: plots.zoom_by(2),
                "zoom_out": lambda: plots.zoom_by(0.5),
                "zoom_run": self._zoom_to_run,
                "copy_code": self.code.text.copy_all,
                **{key: toggle.click for key, toggle in self.settings.toggles.items()},
            },
        )
        self.settings.more.toggled.connect(actions["more"].setChecked)
        self._keep_switch("more", self.settings.more.setChecked)
        self._keep_switch("log", plots.set_log)
        plots.mode_changed.connect(self._show_mode)
        self._show_mode(plots.mode)

    def _keep_switch(self, key: Key, apply: Callable[[bool], None]) -> None:
        action = self._actions[key]
        action.setChecked(recall(key))
        apply(action.isChecked())
        action.toggled.connect(apply)
        action.toggled.connect(lambda on: remember(key, on))

    def _zoom_to_run(self) -> None:
        if (focus := self.focus) is not None:
            self.plots.zoom_to(*self.plots.timeline.span(focus))

    def _show_mode(self, mode: str) -> None:
        for name in ("follow", "all"):
            self._actions[name].setChecked(mode == name)

    def _lay_out(self) -> None:
        open_button, *transport = self.buttons.values()
        self.buttons["start"].setMinimumWidth(self.fontMetrics().horizontalAdvance("Resume") + 44)
        views = []
        for name in ("follow", "all", "log"):
            views.append(QToolButton())
            views[-1].setDefaultAction(self._actions[name])
            views[-1].setAutoRaise(True)
        footer = row((self.readout, 1), *views, spacing=2)
        footer.setContentsMargins(8, 0, 0, 0)
        self.side = QTabWidget()
        self.side.tabBar().setAccessibleName("Findings or code")
        self.side.addTab(self.findings, "Findings")
        self.side.addTab(self.code, "Code")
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
        top = row(open_button, (self.model_bar, 1), *transport)
        self.setLayout(column(top, self.notes, self.settings, self.headline, (down, 1), spacing=5))

    @property
    def is_recorded(self) -> bool:
        return self._status.is_opened

    @property
    def focus(self) -> int | None:
        """The row of the run that the figures describe: the selected one, or else the latest."""
        rows, count = self.table.selected_rows(), len(self._status.reports)
        return rows[-1] if rows and rows[-1] < count else count - 1 if count else None

    @property
    def report(self) -> RunReport | None:
        return None if (focus := self.focus) is None else self._status.reports[focus]

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        afresh = status.recording is not before.recording
        if afresh or status.reports is not before.reports:
            self.table.show_reports(status.reports, afresh)
        if afresh:
            self.plots.show_runs(status.recording, (), None)
            self.plots.set_mode("all" if self.is_recorded else "follow")
            if self.is_recorded:
                self._select_most_telling_run()
        elif len(status.reports) > len(before.reports):
            self.table.clearSelection()
            self.table.scrollToBottom()
        if status == before:
            self.plots.show_runs(status.recording, status.reports, self.focus)
        else:
            self._show_focus()

    def mirror_commands(self) -> None:
        """The buttons follow their commands, and the toggles' commands follow the toggles."""
        for name, each in self.buttons.items():
            each.setEnabled(self._actions[name].isEnabled())
            each.setText(self._actions[name].iconText())
        for key, toggle in self.settings.toggles.items():
            self._actions[key].setChecked(toggle.isChecked())
            self._actions[key].setEnabled(self._actions["more"].isEnabled() and toggle.isEnabled())

    def change(self, key: str, value: Any) -> None:
        if not self.is_recorded:
            self.changed.emit({key: value})
        elif (index := self._recorded_run_with_flipped(key)) is not None:
            self.table.selectRow(index)

    def caption(self) -> str:
        """What an exported picture shows."""
        report = self.report
        if report is None:
            return ""
        conditions = report.summary.conditions
        return (
            f"{describe_subject(conditions)}. "
            f"Run {report.summary.number} ({describe_settings(conditions)}): "
            f"stopwatch {report.stopwatch}, true cost {report.cost}. {self.notes.text()}"
        )

    def _select_most_telling_run(self) -> None:
        with_knee = (i for i, each in enumerate(self._status.reports) if each.summary.knee)
        if (index := next(with_knee, None)) is not None:
            self.table.selectRow(index)

    def _show_focus(self) -> None:
        status, report = self._status, self.report
        conditions = report.summary.conditions if report else None
        self.headline.show_report(report, self.is_recorded)
        has_figures = report is not None and report.summary.timer_ms is not None
        findings = report.findings if report and has_figures else None
        self.findings.show_findings(findings, can_try=not self.is_recorded)
        self.side.setTabText(0, f"Findings ({len(findings)})" if findings else "Findings")
        self.code.show_loop(conditions)
        self.plots.show_runs(status.recording, status.reports, self.focus)
        self.notes.setText(self._notes(conditions))
        if self.is_recorded:
            self._show_recorded_settings(conditions)
        else:
            self._show_live_settings()
        self.model_bar.setEnabled(not self.is_recorded)
        self.settings.further.setEnabled(not self.is_recorded)
        self.settings.remove_speedups.setVisible(not self.is_recorded)
        self.mirror_commands()

    def _show_live_settings(self) -> None:
        status = self._status
        settings, latest = status.settings, status.chosen
        if latest:  # what was left to the model or to torch shows as what they chose
            open_keys = (key for key, value in vars(settings).items() if value is None)
            chosen = {key: getattr(latest.settings, key) for key in open_keys}
            settings = dataclasses.replace(settings, **chosen)
        device = _find_device(status.devices, settings.device)
        if latest and device and device.id == latest.device.id:
            device = latest.device
        if device:
            settings = dataclasses.replace(settings, device=device.id)
        workload = latest.workload if latest else Workload()
        self.model_bar.show_model(status.recording.model, settings, workload, status.devices)
        self.settings.show_settings(settings, device.inert if device else {})

    def _show_recorded_settings(self, conditions: Conditions | None) -> None:
        if conditions is None:
            self.settings.show_settings(Settings(), {})
            return
        settings, device = conditions.settings, conditions.device
        self.model_bar.show_model(conditions.model, settings, conditions.workload, [device])
        self.settings.show_settings(settings, device.inert)
        for key, toggle in self.settings.toggles.items():
            if key not in device.inert and self._recorded_run_with_flipped(key) is None:
                toggle.set_unavailable("Not recorded the other way")

    def _recorded_run_with_flipped(self, key: str) -> int | None:
        """In a recording, a toggle leads to the run that differs in just that."""
        if (report := self.report) is None:
            return None
        conditions = report.summary.conditions
        flipped: dict[str, Any] = {key: not getattr(conditions.settings, key)}
        wanted = dataclasses.replace(conditions.settings, **flipped), conditions.workload
        for index, other in enumerate(self._status.reports):
            if (other.summary.conditions.settings, other.summary.conditions.workload) == wanted:
                return index
        return None

    def _notes(self, conditions: Conditions | None) -> str:
        recording = self._status.recording
        model = conditions.model if conditions else recording.model
        if model is None:
            return ""
        facts = [PureWindowsPath(model.source).name]  # which knows both kinds of slash
        facts += [model.architecture] if model.architecture not in ("", model.source) else []
        facts.append(parameter_count(model.parameters))
        if conditions is None:
            return " ".join([f"{', '.join(facts)}.", *model.notes])
        if model.stored_dtype and model.stored_dtype != conditions.settings.dtype:
            facts.append(f"stored as {model.stored_dtype}")
        if conditions.workload.input_origin:
            facts.append(f"input: {conditions.workload.input_origin}")
        sentences = [f"{', '.join(facts)}.", *caveats(conditions)]
        if self.is_recorded:
            torch = f" with torch {recording.environment.torch}" if recording.environment else ""
            sentences.insert(
                0, f"Recorded {recording.created[:10]} on {conditions.device.name}{torch}."
            )
        return " ".join(sentences)


def _find_device(devices: tuple[DeviceInfo, ...], wanted: str | None) -> DeviceInfo | None:
    return next((device for device in devices if wanted in (None, device.id, device.kind)), None)
