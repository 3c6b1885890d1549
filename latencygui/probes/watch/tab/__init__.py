"""Runs a script of the user's, and shows which of its lines cost the time."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes.watch import present
from latencygui.probes.watch.result import Statement, Watch
from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.tab.form import Form
from latencygui.probes.watch.tab.line_menu import line_menu, line_request
from latencygui.probes.watch.tab.panes import Panes
from latencygui.records.errors import Failure
from latencygui.records.place import is_here, place_here
from latencygui.records.recording import Result
from latencygui.records.script import Script
from latencygui.ui.dialogs.script import ConfirmScriptDialog
from latencygui.ui.widgets.answer import NextStep
from latencygui.ui.widgets.basic import column
from latencygui.ui.widgets.probe_tab import ProbeTab

# While the script runs, the tab rests so many times as long as its last update and paint took.
REST = 15
LONGEST_REST_MS = 1000


class Tab(ProbeTab[Watch]):
    kind = "watch"
    run_text = "Watch"
    purpose = (
        "Which line of your script really costs the time?\n\n"
        "Choose a camera loop, a server or a training loop, and it runs unchanged. Each pass is "
        "plotted as it happens, and each line is charged with the GPU work that it caused."
    )
    needs_model = False

    def __init__(self, engine: Engine) -> None:
        content, form = QWidget(), Form()
        super().__init__(engine, content, form.controls())
        self.form, self.panes, self.toggles = form, Panes(), form.switches.toggles
        self.cancel.setText("Stop")
        self.cancel.setToolTip("End the script, as Ctrl-C would")
        self.stage.hide()  # The status line has it.
        content.setLayout(column(self.panes))
        self._costliest: Statement | None = None
        layout = self.layout()
        assert isinstance(layout, QBoxLayout)
        layout.insertWidget(1, form.switches)
        self._options: WatchOptions | None = None  # of the latest watch that was started here
        self._sent_options: WatchOptions | None = None
        self._is_foreign = False  # A file filled in the form, and the user has not agreed to it.
        self._updated_at = 0.0  # by this thread's CPU time
        self._rest = QTimer(self, singleShot=True)
        self._rest.timeout.connect(lambda: self.show_status(self._status))
        for field in (form.script, form.arguments, form.folder, form.include):
            field.returnPressed.connect(self.run.click)
        form.fps.valueChanged.connect(lambda fps: self._adjust(fps=fps or None))
        form.switches.changed.connect(lambda: self._adjust(toggles=form.switches.wanted))
        self.panes.details.loops.picked.connect(self._pick_loop)
        self.panes.source.menu_wanted.connect(self._show_menu)

    def start(self) -> None:
        self._reporting(lambda: self._if_agreed(self._is_foreign, self.form.read(), self._watch))

    def take_script(self, script: Script, is_foreign: bool = False) -> None:
        if not (self._options and self._options.script.script == script.script):
            self.form.show_options(WatchOptions(script))
        self.form.show_script(script)
        self._is_foreign = is_foreign
        self._if_agreed(is_foreign, script, self._watch)

    def start_with(self, options: WatchOptions) -> None:
        script = options.script
        is_local = is_here(script.path)
        if script.folder is None:  # In the form, that would mean the script's own.
            script = dataclasses.replace(script, folder=str(Path.cwd()) if is_local else ".")
            options = dataclasses.replace(options, script=script)
        if is_local:  # It stays this machine's file when the user chooses another.
            place_here(script.path)

        self._options = self._sent_options = options
        self._is_foreign = False
        self.form.show_options(options)
        self.script_started.emit(options.script)
        super().start_with(options)

    def show_status(self, status: Status) -> None:
        before, is_running = self._status, self._runs(status)
        goes_on = is_running and self._runs(before) and status.recording is before.recording
        if goes_on and (self._rest.isActive() or not self.isVisible()):
            self._status = status
            return
        if is_running:
            self._send_options()  # They may have changed while it was starting.
        shown = self.shown
        super().show_status(status)
        if self.shown is not shown:
            spent_ms = (time.thread_time() - self._updated_at) * 1e3 if goes_on else 0
            self._updated_at = time.thread_time()
            self._rest.start(min(int(spent_ms * REST), LONGEST_REST_MS))
        if shown and not self.shown:
            self.panes.forget_passes()  # They may hold much memory.
            self.form.switches.show_toggles(self.form.switches.wanted, {})
        if status.is_opened and self.shown and status.recording is not before.recording:
            self._show_recorded_options(self.shown.data)

    def showEvent(self, event: QShowEvent) -> None:
        self._rest.start(0)

    def show_result(self, result: Result[Watch]) -> None:
        watch, status = result.data, self._status
        runs = [run for run in status.recording.runs if run.conditions.is_script]
        self.answer.say(present.headline(watch))
        self._costliest = present.costliest_statement(watch) if watch.pass_ms else None
        self.panes.show_watch(watch, runs, present.notes(result), self._runs(status))
        self.form.switches.show_toggles(self.form.switches.wanted, watch.inert)

    def next_step(self, result: Watch) -> NextStep | None:
        if (statement := self._costliest) is None or statement.part == "empty_cache":
            return None
        if statement.calls_model:
            text = f"Measure the model of line {statement.line}…"
            corner = self.answer.next.rect().bottomLeft
            return NextStep(
                text, lambda: self._show_menu(statement, self.answer.next.mapToGlobal(corner()))
            )
        return NextStep(f"Show line {statement.line}", lambda: self._show_line(statement))

    def _show_line(self, statement: Statement) -> None:
        self.panes.source.go_to(statement.file, statement.line)
        self.panes.source.setFocus()

    def describe(self, result: Result) -> str:
        """Leaves out that it was stopped, which is how most watches end."""
        if not self._status.is_opened:
            return ""
        recording = self._status.recording
        device = f" on {recording.runs[0].conditions.device.name}" if recording.runs else ""
        return f"Recorded {recording.created[:10]}{device}."

    def picture(self) -> tuple[QWidget, str] | None:
        if self.shown is None:
            return None
        plot, watch = self.panes.plot, self.shown.data
        clock = " The plot shows the host's clock." if plot.clock == "host_ms" else ""
        return plot, f"{present.headline(watch)} {present.details(watch)}{clock}"

    def _runs(self, status: Status) -> bool:
        return bool(status.probe and status.probe.kind == self.kind)

    def _show_recorded_options(self, watch: Watch) -> None:
        fps = watch.budget.fps if watch.budget else None
        self.form.show_options(WatchOptions(_script_of(watch), fps=fps, toggles=watch.toggles))
        self.form.switches.show_toggles(watch.toggles, watch.inert)
        self._options, self._is_foreign = None, True

    def _watch(self, script: Script, loop: str | None = None) -> None:
        self.start_with(self.form.options_for(script, loop))

    def _adjust(self, **changes: Any) -> None:
        if self._options:
            self._options = dataclasses.replace(self._options, **changes)
        if self._runs(self._status):
            self._send_options()
        elif self.shown:
            self.announced.emit("No script is running. This applies to the next watch.")

    def _send_options(self) -> None:
        if self._options and self._options != self._sent_options:
            self._sent_options = self._options
            self.engine.adjust_probe(self._options)

    def _pick_loop(self, place: str) -> None:
        if self._runs(self._status):
            self._adjust(loop=place)
        else:
            self._with_watched_script(functools.partial(self._watch, loop=place))

    def _show_menu(self, statement: Statement, where: QPoint) -> None:
        is_in_script = bool(self.shown and statement.file == self.shown.data.script)

        def choose(kind: str) -> None:
            def hand_over(script: Script) -> None:
                # The user may have said where a recording's script is on this machine.
                file = script.script if is_in_script else statement.file
                self.model_wanted.emit(line_request(script, file, statement.line), kind)

            self._with_watched_script(hand_over)

        line_menu(self, statement, self._runs(self._status), choose).popup(where)

    def _with_watched_script(self, action: Callable[[Script], object]) -> None:
        if self.shown:
            self._if_agreed(self._status.is_opened, _script_of(self.shown.data), action)

    def _if_agreed(self, asks: bool, script: Script, action: Callable[[Script], object]) -> None:
        def act(script: Script) -> None:
            self._reporting(lambda: action(script))

        if asks:
            dialog = ConfirmScriptDialog(self.window(), script)
            dialog.panel.chosen.connect(act)
            dialog.open()
        else:
            act(script)

    def _reporting(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Failure as failure:
            self.failed.emit(failure)


def _script_of(watch: Watch) -> Script:
    return Script(watch.script, watch.arguments, watch.folder, watch.is_module)
