"""What each command of the menus does, and when it can."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMessageBox

from latencygui.engine.status import Status
from latencygui.records.model import LIVE_SOURCE
from latencygui.records.version import VERSION
from latencygui.storage import privacy
from latencygui.ui.dialogs.annotation import ask_for_annotation
from latencygui.ui.dialogs.help import KEYS, NUMBERS
from latencygui.ui.dialogs.unsaved import UnsavedDialog
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.preferences import recall
from latencygui.ui.shell.menus import EXPLORER_COMMANDS, connect_commands
from latencygui.ui.shell.tabs import TABS
from latencygui.ui.theme import SCHEMES

if TYPE_CHECKING:
    from latencygui.ui.shell.main_window import MainWindow


def connect_window(window: MainWindow) -> None:
    """The explorer connects the commands that act on it alone."""
    engine, tabs = window.engine, window.tabs
    handlers: dict[str, Callable[[], object]] = {
        "open": window.opener.browse,
        "unsaved": lambda: _show_unsaved(window),
        "home": window.go_home,
        "reload": window.opener.reload,
        "architecture": window.opener.change_architecture,
        "save": window.saver.ask,
        "export": lambda: window.exporter.ask(),
        "private": lambda: _choose_privacy(window),
        "quit": window.close_if_safe,
        "annotate": lambda: _annotate(window),
        "summary": lambda: _copy_summary(window),
        "start": lambda: engine.pause() if _is_running(window.status) else engine.start(),
        "stop": engine.stop,
        "clear": engine.clear,
        "probe": tabs.run_probe,
        "next_tab": lambda: tabs.step(1),
        "previous_tab": lambda: tabs.step(-1),
        "numbers": lambda: window.help.show_page(NUMBERS),
        "keys": lambda: window.help.show_page(KEYS),
        "about": lambda: _show_about(window),
        **{f"tab-{kind}": functools.partial(tabs.show_tab, kind) for kind in TABS},
        **{f"lesson-{each.id}": functools.partial(window.lessons.begin, each) for each in LESSONS},
        **{scheme: functools.partial(window.choose_scheme, scheme) for scheme in SCHEMES},
    }
    connect_commands(window.commands, handlers)
    window.commands["private"].setChecked(privacy.keep_private)
    scheme = recall("scheme")
    window.commands[scheme if scheme in SCHEMES else "System"].setChecked(True)


def enable_commands(window: MainWindow, shows_explorer: bool) -> None:
    status, commands, tab = window.status, window.commands, window.tabs.current_probe
    request, has_runs = status.request, bool(status.reports)
    has_content = has_runs or bool(status.recording.results)
    for name, enabled in {
        "start": request is not None and status.phase not in ("loading", "stopping", "probing"),
        "stop": status.phase != "idle",
        "clear": has_runs and request is not None,
        "reload": request is not None and request.source != LIVE_SOURCE,
        # Not Path.exists, which raises on a MODEL that is too long for a file name.
        "architecture": request is not None and os.path.exists(request.source),  # noqa: PTH110
        "save": has_content,
        "export": has_content,
        "summary": has_content,
        "annotate": has_runs and shows_explorer,
        "probe": tab is not None and tab.run.isEnabled(),
        **dict.fromkeys(EXPLORER_COMMANDS, shows_explorer),
    }.items():
        commands[name].setEnabled(enabled)
    text = "Pause" if _is_running(status) else "Resume" if status.phase == "paused" else "Start"
    commands["start"].setText(text)
    commands["start"].setIconText(text)
    commands[f"tab-{window.tabs.current_kind}"].setChecked(True)


def _is_running(status: Status) -> bool:
    return status.phase in ("starting", "measuring")


def _show_unsaved(window: MainWindow) -> None:
    dialog = UnsavedDialog(window, window.opener.open)
    dialog.finished.connect(window.start_page.reload_recent)
    dialog.open()


def _choose_privacy(window: MainWindow) -> None:
    privacy.keep_private = is_kept = window.commands["private"].isChecked()
    window.status_line.announce(
        f"From now on, files and copies {'hold' if is_kept else 'leave out'} your home folder, "
        "and a script's arguments and output"
    )


def _annotate(window: MainWindow) -> None:
    if report := window.explorer.report:
        ask_for_annotation(window, window.engine, report.summary)


def _copy_summary(window: MainWindow) -> None:
    from latencygui.export.markdown_summary import format_markdown

    status = window.status
    QGuiApplication.clipboard().setText(format_markdown(status.recording, list(status.reports)))
    window.status_line.announce("Copied the summary, as Markdown")


def _show_about(window: MainWindow) -> None:
    text = f"latencygui {VERSION}\n\nHow long a PyTorch model really takes."
    QMessageBox.about(window, "About latencygui", text)
