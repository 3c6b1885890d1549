"""The conventions of a desktop program, and names and notes. Recordings stand in for a worker."""

import dataclasses
import hashlib
import os
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QGuiApplication, QTextDocument
from PySide6.QtWidgets import QAbstractButton, QApplication, QTabBar, QWidget
from window_driver import read_csv

from latencygui.probes import PROBES
from latencygui.records import place
from latencygui.records.folders import resource
from latencygui.records.model import ModelRequest
from latencygui.records.recording import Result
from latencygui.storage.recording_file import load_recording, save_recording
from latencygui.storage.unsaved import unsaved_recordings
from latencygui.text.glossary import MEANINGS
from latencygui.ui.dialogs.annotation import AnnotationDialog
from latencygui.ui.explorer.runs_table import COLUMNS, NAME_COLUMN
from latencygui.ui.shell.recent import note_recent, recent_entries
from latencygui.ui.shell.tabs import TABS

pytestmark = pytest.mark.preloaded("torch")

SAMPLE = ROOT / "tests" / "data" / "format-1.latency"
Key, CONTROL = Qt.Key, Qt.KeyboardModifier.ControlModifier


def showing(open_window, path):
    user = open_window(path)
    user.until(lambda: user.status.reports)
    user.window.commands["runs"].setChecked(True)
    focus(user, user.page.plots)
    return user


def focus(user, widget):
    widget.window().activateWindow()
    widget.setFocus()
    user.until(widget.hasFocus)


def press(user, key, modifiers=Qt.KeyboardModifier.NoModifier):
    user.qtbot.keyClick(QApplication.focusWidget() or user.window, key, modifiers)


def as_shown(tooltip):
    document = QTextDocument()
    document.setHtml(tooltip)
    return document.toPlainText()


def listed(user, name):
    menu = user.window.submenus[name]
    menu.aboutToShow.emit()
    return {action.text(): action for action in menu.actions()}


def annotate(user, name, note):
    press(user, Key.Key_F2)
    dialog = user.dialog(AnnotationDialog)
    dialog.note.setPlainText(note)
    user.type_into(dialog.name, name)
    user.until(lambda: user.page.report.summary.name == name)


def test_a_name_and_a_note_stay_text_and_change_an_opened_file_only_when_saved(
    open_window, tmp_path
):
    name, note = "<b>a & b</b>", '=cmd|"x"\n<img src=x>'
    shipped = resource("lesson-queue.latency")
    before = hashlib.sha256(shipped.read_bytes()).digest()
    user = showing(open_window, shipped)
    annotate(user, name, note)
    assert [report.summary.number for report in user.status.reports] == [1, 2, 3, 4, 5, 6]
    cell = user.page.table.runs.index(0, NAME_COLUMN)
    assert cell.data() == '<b>a & b</b>: =cmd|"x" <img src=x>'
    assert as_shown(cell.data(Qt.ItemDataRole.ToolTipRole)) == f"{name}\n{note}"
    assert hashlib.sha256(shipped.read_bytes()).digest() == before
    assert load_recording(unsaved_recordings()[0]).runs[0].note == note
    assert "kept under Unsaved recordings" in user.window.status_line.where.text()
    user.export(tmp_path / "runs.csv", "runs")
    assert read_csv(tmp_path / "runs.csv")[0]["note"] == f"'{note}"
    user.window.commands["summary"].trigger()
    assert user.report.cost in QGuiApplication.clipboard().text()

    user.click(user.window.saver.reminder.accept)
    user.choose_file(mine := tmp_path / "mine.latency")
    user.until(lambda: user.status.path == mine)
    assert not user.window.saver.reminder.isVisible() and unsaved_recordings() == []
    focus(user, user.page.table)
    annotate(user, "again", "")
    assert [(run.name, run.note) for run in load_recording(mine).runs[:2]] == [
        ("again", ""),
        ("", ""),
    ]


def test_the_layout_and_recent_files_are_remembered(open_window, tmp_path):
    kept, gone = (Path(shutil.copy(SAMPLE, tmp_path / n)) for n in ("a&b.latency", "gone.latency"))
    one, two = showing(open_window, kept), showing(open_window, gone)
    press(two, Key.Key_L)
    focus(one, one.page.plots)
    press(one, Key.Key_M)
    splitter = one.page.side.parent()
    splitter.moveSplitter(600, 1)
    one.watch(0.2)
    sizes = splitter.sizes()
    for user in (one, two):
        user.window.close()
    gone.unlink()

    user = open_window()
    files = user.window.start_page.recent
    assert [files.topLevelItem(row).isDisabled() for row in (0, 1)] == [True, False]
    actions = listed(user, "recent")
    assert not actions["gone.latency  (not found)"].isEnabled()
    actions[f"a&&b.latency  ({tmp_path})"].trigger()
    user.until(lambda: user.status.path == kept)
    assert not user.page.plots.latency_scale.log and user.page.settings.further.isVisible()
    splitter = user.page.side.parent()
    share = sizes[0] / sum(sizes)  # The screen may be narrower than the window was.
    user.until(lambda: abs(splitter.sizes()[0] / sum(splitter.sizes()) - share) < 0.05)


@pytest.mark.skipif(os.name == "nt", reason="A Windows path needs no mark.")
def test_a_recent_file_is_listed_once_and_leaves_its_namesake_there(qapp, tmp_path, monkeypatch):
    weights, arch = f"{tmp_path}/w.pth", f"{tmp_path}/net.py:Net"
    note_recent(ModelRequest(weights, arch))
    monkeypatch.setattr(place, "current", place.Place("ssh board"))
    note_recent(ModelRequest(place.chosen_here(weights), place.chosen_here(arch)))
    (entry,) = recent_entries()
    assert (entry.source, entry.arch) == (weights, arch)
    request = entry.to_request()
    assert place.is_here(request.source) and place.is_here(request.arch)
    assert not place.is_here(weights)


def test_keys_help_names_and_tab_order(open_window, small):
    user = open_window(small("sleeper(5)"), device="cpu-queue")
    window, commands = user.window, user.window.commands
    user.wait_for_calls(5)
    user.stop()
    keys = [key for action in commands.values() if (key := action.shortcut().toString())]
    assert len(keys) == len(set(keys))

    fired = []
    for name, action in commands.items():
        action.triggered.connect(lambda _=False, name=name: fired.append(name))
    commands["more"].setChecked(True)
    commands["runs"].setChecked(True)
    bar = user.page.model_bar
    for field in (bar.input, bar.device, user.page.settings.numbers["idle_ms"]):
        focus(user, field)
        user.qtbot.keyClicks(field, "1234almz")
        field.blockSignals(True)  # what was typed is not meant to apply
    assert fired == []
    focus(user, user.page.table)
    press(user, Key.Key_A)
    press(user, Key.Key_2, CONTROL)
    press(user, Key.Key_1)  # the toggles are out of sight
    assert fired == ["all", "tab-layers"] and window.tabs.current_kind == "layers"
    assert window.tabs.current_probe.run_text in listed(user, "buttons")

    for kind in TABS:
        window.tabs.show_tab(kind)
        order = walk(user)
        if kind == "latency":
            page = user.page
            landmarks = (
                bar.input,
                page.buttons["export"],
                page.settings.more,
                page.plots,
                page.table,
            )
            assert sorted(landmarks, key=order.index) == list(landmarks)
    commands["home"].trigger()
    assert window.start_page.recent in walk(user)
    for name in ("lesson-profiler", "lesson-coldstart"):  # with results, a tab has more parts
        window.opener.open(str(resource(f"{name}.latency")))
        user.until(lambda name=name: user.status.path and user.status.path.stem == name)
        window.tabs.show_tab(user.status.recording.results[0].kind)
        walk(user)

    press(user, Key.Key_F1)
    page = window.help.tabs.currentWidget().toPlainText()
    assert window.help.isVisible() and all(text in page for text in MEANINGS.values())
    runs, tip = user.page.table.runs, Qt.ItemDataRole.ToolTipRole
    for column in range(len(COLUMNS)):
        assert as_shown(runs.headerData(column, Qt.Orientation.Horizontal, tip)) in page
    assert MEANINGS["True cost"] in as_shown(user.page.side.headline.cost.toolTip())


def test_a_newcomer_gets_around_by_keyboard_alone(open_window):
    user = open_window()
    window, page = user.window, user.page
    focus(user, window.start_page.open)
    for key in (Key.Key_Tab, Key.Key_Tab, Key.Key_Return):
        press(user, key)
    user.until(page.plots.hasFocus)
    assert not page.report.summary.conditions.settings.synchronize
    press(user, Key.Key_N, CONTROL)
    assert page.report is user.status.reports[2]  # It differs only in synchronize.
    press(user, Key.Key_R)
    assert page.table.hasFocus()
    press(user, Key.Key_Up)
    assert page.report is user.status.reports[1]
    press(user, Key.Key_R)
    assert page.plots.hasFocus()

    for name in ("format-1-results", "format-1-watch"):
        window.opener.open(str(SAMPLE.with_stem(name)))
        user.until(lambda name=name: user.status.path.stem == name)
        for result in user.status.recording.results:
            window.tabs.show_tab(result.kind)
            walk(user)


def walk(user):
    """Presses Tab until it is back. Every control must have been reached, and have a name."""
    start = user.window.tabs.tabBar()
    user.watch(0)
    focus(user, start)
    order = [start]
    while True:
        press(user, Key.Key_Tab)
        if (reached := QApplication.focusWidget()) is start:
            break
        assert reached not in order, f"Tab is caught in {reached}"
        order.append(reached)
    for widget in order:
        name = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
        assert name, f"{widget} in {widget.parent()} has no accessible name"
    for widget in user.window.findChildren(QWidget):
        is_control = isinstance(widget, QAbstractButton | QTabBar) and widget.focusPolicy().value
        if is_control and widget.isVisible() and widget.isEnabled():
            assert widget in order, f"Tab never reaches {widget} in {widget.parent()}"
    return order


def test_results_that_cannot_be_shown_leave_the_rest_usable(open_window, tmp_path):
    recording = load_recording(SAMPLE)
    like = recording.results[0]
    recording.results = [
        Result("<i>future</i>", {"a": 1}),
        *(dataclasses.replace(like, kind=kind, data={"odd": [1]}) for kind in PROBES),
    ]
    save_recording(recording, tmp_path / "odd.latency")
    user = showing(open_window, tmp_path / "odd.latency")
    assert "cannot show (<i>future</i>)" in user.window.banner.message.text()
    for kind in PROBES:
        assert user.window.tabs.show_tab(kind) is None
        user.window.grab()
    user.window.commands["summary"].trigger()
    assert user.report.cost in QGuiApplication.clipboard().text()
    user.window.opener.open(str(SAMPLE))
    user.until(lambda: user.status.path == SAMPLE)
    assert user.window.tabs.show_tab("coldstart").result.data["total_ms"] > 0
    assert not user.window.banner.isVisible()
