"""Every command of the window, with its menu and its key."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow

from latencygui.records.lessons import LESSONS
from latencygui.records.settings import TOGGLES
from latencygui.ui.theme import SCHEMES

Key = QKeySequence.StandardKey
Entry = tuple[str, str, str | QKeySequence.StandardKey]  # name, text, key

MENUS: dict[str, tuple[Entry | None, ...]] = {
    "&File": (
        ("open", "&Open…", Key.Open),
        ("home", "&Models and demos", "Ctrl+M"),
        ("reload", "&Reload the model", "F5"),
        ("architecture", "Choose the model's &code…", ""),
        None,
        ("save", "&Save the recording…", Key.Save),
        ("export", "&Export…", "Ctrl+E"),
        None,
        ("quit", "&Quit", "Ctrl+Q"),
    ),
    "&Measure": (
        ("start", "&Start", "Ctrl+R"),
        ("stop", "S&top", "Ctrl+."),
        ("clear", "&Clear", "Ctrl+K"),
        None,
        *((option.key, option.label, option.shortcut) for option in TOGGLES),
    ),
    "&View": (
        ("follow", "&Follow", "F"),
        ("all", "Show &all", "A"),
        ("zoom_in", "Zoom &in", Key.ZoomIn),
        ("zoom_out", "Zoom &out", Key.ZoomOut),
        ("log", "&Log scale", "L"),
        None,
        *((scheme, f"{scheme} colours", "") for scheme in SCHEMES),
    ),
    "&Lessons": tuple((f"lesson-{lesson.id}", lesson.title, "") for lesson in LESSONS),
    "&Help": (("about", "&About latencygui", ""),),
}
CHECKABLE = ("follow", "all", "log", *SCHEMES, *(option.key for option in TOGGLES))


def build_menus(window: QMainWindow) -> dict[str, QAction]:
    actions = {}
    for title, entries in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
                continue
            name, text, key = entry
            actions[name] = action = QAction(text, window)
            action.setShortcut(QKeySequence(key))
            action.setCheckable(name in CHECKABLE)
            action.setIconText(text.replace("&", ""))
            menu.addAction(action)
    schemes = QActionGroup(window)
    for scheme in SCHEMES:
        schemes.addAction(actions[scheme])
    return actions


def connect_commands(
    actions: Mapping[str, QAction], handlers: Mapping[str, Callable[[], object]]
) -> None:
    for name, handler in handlers.items():
        actions[name].triggered.connect(lambda _=False, handler=handler: handler())
