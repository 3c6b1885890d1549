"""Every command of the window, with its menu and its key."""

from collections.abc import Callable, Mapping, Sequence

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QPushButton

from latencygui.records.settings import TOGGLES
from latencygui.ui.dialogs.help import KEYS, NUMBERS
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.shell.recent import Recent, forget_recent, recent
from latencygui.ui.shell.tabs import TABS
from latencygui.ui.theme import SCHEMES

Key = QKeySequence.StandardKey
Entry = tuple[str, str, str | QKeySequence.StandardKey]  # name, text, key

MENUS: dict[str, tuple[Entry | None, ...]] = {
    "&File": (
        ("open", "&Open…", Key.Open),
        ("recent", "Open rece&nt", ""),
        ("unsaved", "&Unsaved recordings…", ""),
        ("home", "&Models and demos", "Ctrl+M"),
        None,
        ("reload", "&Reload the model", "F5"),
        ("architecture", "Choose the model's &code…", ""),
        None,
        ("save", "&Save the recording…", Key.Save),
        ("export", "&Export…", "Ctrl+E"),
        ("private", "&Keep private details in files and copies", ""),
        None,
        ("quit", "&Quit", "Ctrl+Q"),
    ),
    "&Edit": (
        ("annotate", "&Name and note of the run…", "F2"),
        None,
        ("summary", "Copy &summary", "Ctrl+Shift+C"),
        ("copy_code", "Copy the loop as &code", ""),
    ),
    "&Measure": (
        ("start", "&Start", "Ctrl+R"),
        ("stop", "S&top", "Ctrl+."),
        ("clear", "&Clear", "Ctrl+K"),
        None,
        *((option.key, option.label, option.shortcut) for option in TOGGLES),
        ("more", "&More settings", "M"),
        None,
        ("interpreter", "Choose the Python &interpreter…", ""),
    ),
    "&View": (
        ("follow", "&Follow", "F"),
        ("all", "Show &all", "A"),
        ("zoom_run", "Zoom to the &run", "Z"),
        ("zoom_in", "Zoom &in", Key.ZoomIn),
        ("zoom_out", "Zoom &out", Key.ZoomOut),
        ("log", "&Log scale", "L"),
        None,
        *((scheme, f"{scheme} colours", "") for scheme in SCHEMES),
    ),
    "&Tabs": (
        *(
            (f"tab-{kind}", title, f"Ctrl+{number}")
            for number, (kind, title) in enumerate(TABS.items(), start=1)
        ),
        ("next_tab", "&Next tab", "Ctrl+PgDown"),
        ("previous_tab", "&Previous tab", "Ctrl+PgUp"),
        None,
        ("probe", "&Run this tab", "Ctrl+Return"),
        ("buttons", "In this &tab", ""),
    ),
    "&Lessons": tuple((f"lesson-{lesson.id}", lesson.title, "") for lesson in LESSONS),
    "&Help": (
        ("numbers", f"&{NUMBERS}", "F1"),
        ("keys", f"&{KEYS}", "Ctrl+/"),
        None,
        ("doctor", "&Check this machine…", ""),
        ("about", "&About latencygui", ""),
    ),
}
SUBMENUS = ("recent", "buttons")
GROUPS = (SCHEMES, tuple(f"tab-{kind}" for kind in TABS))
CHECKABLE = ("follow", "all", "log", "more", "private", *(option.key for option in TOGGLES))
# These are off while the explorer is hidden, so that a single key never acts unseen.
EXPLORER_COMMANDS = ("follow", "all", "log", "more", "zoom_run", "zoom_in", "zoom_out", "copy_code")


def build_menus(window: QMainWindow) -> tuple[dict[str, QAction], dict[str, QMenu]]:
    """The commands, and the submenus that are filled as they open."""
    actions, submenus = {}, {}
    for title, entries in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for entry in entries:
            if entry is None:
                menu.addSeparator()
            elif entry[0] in SUBMENUS:
                submenus[entry[0]] = menu.addMenu(entry[1])
            else:
                name, text, key = entry
                actions[name] = action = QAction(text, window)
                action.setShortcut(QKeySequence(key))
                action.setCheckable(name in CHECKABLE)
                action.setIconText(text.replace("&", ""))
                action.setEnabled(all(name != option.key for option in TOGGLES))
                menu.addAction(action)
    for names in GROUPS:
        group = QActionGroup(window)
        for name in names:
            group.addAction(actions[name]).setCheckable(True)
    return actions, submenus


def connect_commands(
    actions: Mapping[str, QAction], handlers: Mapping[str, Callable[[], object]]
) -> None:
    for name, handler in handlers.items():
        actions[name].triggered.connect(lambda _=False, handler=handler: handler())


def list_recent(menu: QMenu, open_: Callable[[Recent], object]) -> None:
    menu.clear()
    for entry in (entries := recent()):
        text = f"{entry.title}  ({entry.place})" if entry.place else entry.title
        _add(menu, text, lambda entry=entry: open_(entry), not entry.is_missing)
    menu.addSeparator()
    _add(menu, "Clear this list", forget_recent, bool(entries))


def list_buttons(menu: QMenu, buttons: Sequence[QPushButton]) -> None:
    menu.clear()
    for each in buttons:
        action = menu.addAction((each.accessibleName() or each.text()).replace("&", "&&"))
        action.triggered.connect(each.click)  # Qt drops this if the button goes
        action.setEnabled(each.isEnabled())


def _add(menu: QMenu, text: str, then: Callable[..., object], enabled: bool = True) -> None:
    action = menu.addAction(" ".join(text.splitlines()).replace("&", "&&").replace("\t", " "))
    action.triggered.connect(lambda _=False: then())
    action.setEnabled(enabled)
