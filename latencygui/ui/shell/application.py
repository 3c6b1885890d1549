"""Builds the window, and runs it until it is closed."""

from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import HostFactory
from latencygui.engine.interrupts import on_interrupt
from latencygui.engine.status import Status
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.main_window import MainWindow
from latencygui.ui.shell.startup import start_qt

PARK_EVERY_S = 0.1


def create_window(
    make_host: HostFactory,
    settings: Settings,
    limits: Limits,
    save_path: Path | None = None,
    in_process: bool = False,
) -> MainWindow:
    start_qt()
    engine = Engine(make_host, settings, limits, save_path, True, PARK_EVERY_S, in_process)
    window = MainWindow(engine)
    if in_process:
        window.commands["place"].setEnabled(False)
        window.commands["place"].setText("The model runs in this process, and cannot leave it")
    return window


def show_window(
    window: MainWindow, first: ModelRequest | tuple[str, object] | None
) -> tuple[Status, bool]:
    """Returns the last status once the window has closed, and whether Ctrl-C closed it.

    It begins with `first`, which is a model, or a probe's kind with its options.
    """
    engine = window.engine
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    window.show()
    if isinstance(first, ModelRequest):
        window.opener.open_request(first, {})
    elif first and (tab := window.tabs.show_tab(first[0])):
        tab.start_with(first[1])
    else:
        QTimer.singleShot(0, window, engine.warm_up)
    loop = QEventLoop()
    window.destroyed.connect(loop.quit)
    was_interrupted = False

    def interrupt() -> None:
        nonlocal was_interrupted
        was_interrupted = True
        QTimer.singleShot(0, window, window.close)

    with on_interrupt(interrupt):  # Python sees a signal when the frame timer next runs.
        loop.exec()
    return engine.status, was_interrupted
