"""Lists every command with its menu and its key, and says when each is enabled.

The main window connects them to what they do. The explorer connects those that act on it alone.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from latencygui.engine.status import Status
from latencygui.records.model import LIVE_SOURCE
from latencygui.records.settings import TOGGLES
from latencygui.ui.dialogs.help import KEYS_PAGE, NUMBERS_PAGE
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.shell.tabs import TABS, Tabs
from latencygui.ui.theme import SCHEMES

StandardKey = QKeySequence.StandardKey


@dataclass(frozen=True)
class Command:
    name: str
    text: str
    key: str | StandardKey = ""


MENUS: dict[str, tuple[Command | None, ...]] = {  # None is a separator.
    "&File": (
        Command("open", "&Open…", StandardKey.Open),
        Command("open_there", "Open on the o&ther machine…", "Ctrl+Shift+O"),
        Command("recent", "Open rece&nt"),
        Command("unsaved", "&Unsaved recordings…"),
        Command("home", "&Models and demos", "Ctrl+M"),
        None,
        Command("reload", "&Reload the model", "F5"),
        Command("architecture", "Choose the model's &code…"),
        None,
        Command("save", "&Save the recording…", StandardKey.Save),
        Command("export", "&Export…", "Ctrl+E"),
        Command("private", "&Keep private details in files and copies"),
        None,
        Command("quit", "&Quit", "Ctrl+Q"),
    ),
    "&Edit": (
        Command("annotate", "&Name and note of the run…", "F2"),
        None,
        Command("summary", "Copy &summary", "Ctrl+Shift+C"),
        Command("copy_code", "Copy the loop as &code"),
    ),
    "&Measure": (
        Command("start", "&Start", "Ctrl+R"),
        Command("stop", "S&top", "Ctrl+."),
        Command("clear", "&Clear", "Ctrl+K"),
        Command("busy", "&Profile the GPU's busy time", "Ctrl+B"),
        None,
        *(Command(option.key, option.label, option.shortcut) for option in TOGGLES),
        Command("more", "&More settings", "M"),
        Command("generate", "&Generate tokens", "G"),
        None,
        Command("place", "Measure &on…"),
    ),
    "&View": (
        Command("follow", "&Follow", "F"),
        Command("all", "Show &all", "A"),
        Command("zoom_run", "Zoom to the &run", "Z"),
        Command("zoom_in", "Zoom &in", StandardKey.ZoomIn),
        Command("zoom_out", "Zoom &out", StandardKey.ZoomOut),
        Command("log", "&Log scale", "L"),
        Command("runs", "&Table of runs", "R"),
        None,
        *(Command(scheme, f"{scheme} colours") for scheme in SCHEMES),
    ),
    "&Tabs": (
        *(
            Command(f"tab-{kind}", title, f"Ctrl+{number}")
            for number, (kind, title) in enumerate(TABS.items(), start=1)
        ),
        Command("next_tab", "&Next tab", "Ctrl+PgDown"),
        Command("previous_tab", "&Previous tab", "Ctrl+PgUp"),
        None,
        Command("probe", "&Run this tab", "Ctrl+Return"),
        Command("next_step", "Take the next &step", "Ctrl+N"),
        Command("buttons", "In this &tab"),
    ),
    "&Lessons": tuple(Command(f"lesson-{lesson.id}", lesson.title) for lesson in LESSONS),
    "&Help": (
        Command("numbers", f"&{NUMBERS_PAGE}", "F1"),
        Command("keys", f"&{KEYS_PAGE}", "Ctrl+/"),
        None,
        Command("doctor", "&Check this machine…"),
        Command("about", "&About latencygui"),
    ),
}
SUBMENUS = ("recent", "buttons")
EXCLUSIVE_GROUPS = (SCHEMES, tuple(f"tab-{kind}" for kind in TABS))
TOGGLE_COMMANDS = tuple(option.key for option in TOGGLES)
CHECKABLE = ("follow", "all", "log", "runs", "more", "generate", "private", *TOGGLE_COMMANDS)
# These are off while the explorer is hidden, so that a single key never acts unseen.
EXPLORER_COMMANDS = (
    *("follow", "all", "log", "zoom_run", "zoom_in", "zoom_out"),
    *("runs", "more", "generate", "copy_code"),
)


def build_menus(window: QMainWindow) -> tuple[dict[str, QAction], dict[str, QMenu]]:
    """Returns the commands, and the submenus that are to be filled as they open, by name."""
    actions, submenus = {}, {}
    for title, commands in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for command in commands:
            if command is None:
                menu.addSeparator()
            elif command.name in SUBMENUS:
                submenus[command.name] = menu.addMenu(command.text)
            else:
                actions[command.name] = action = QAction(command.text, window)
                action.setShortcut(QKeySequence(command.key))
                action.setCheckable(command.name in CHECKABLE)
                action.setIconText(command.text.replace("&", ""))
                action.setEnabled(command.name not in TOGGLE_COMMANDS)
                menu.addAction(action)
    for names in EXCLUSIVE_GROUPS:
        group = QActionGroup(window)
        for name in names:
            group.addAction(actions[name]).setCheckable(True)
    return actions, submenus


def enable_commands(
    commands: Mapping[str, QAction], status: Status, tabs: Tabs, shows_explorer: bool
) -> None:
    request, has_runs, tab = status.request, bool(status.reports), tabs.current_probe
    has_content = has_runs or bool(status.recording.results)
    for name, enabled in {
        "start": request is not None and status.phase not in ("loading", "stopping", "probing"),
        "stop": status.phase != "idle",
        "clear": has_runs and request is not None,
        "busy": status.can_profile_busy_time,
        "reload": request is not None and request.source != LIVE_SOURCE,
        # Path.exists would raise on a MODEL that is too long for a file name.
        "architecture": request is not None and os.path.exists(request.source),  # noqa: PTH110
        "save": has_content,
        "export": has_content,
        "summary": has_content,
        "annotate": has_runs and shows_explorer,
        "probe": tab is not None and tab.run.isEnabled(),
        **dict.fromkeys(EXPLORER_COMMANDS, shows_explorer),
    }.items():
        commands[name].setEnabled(enabled)
    text = "Pause" if can_pause(status) else "Resume" if status.phase == "paused" else "Start"
    commands["start"].setText(text)
    commands["start"].setIconText(text)
    commands[f"tab-{tabs.current_kind}"].setChecked(True)


def can_pause(status: Status) -> bool:
    return status.phase in ("starting", "measuring")
