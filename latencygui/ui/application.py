"""Runs the window until it is closed."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from latencygui.engine.engine import Engine
from latencygui.engine.host import HostFactory
from latencygui.engine.interrupts import on_interrupt
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Limits, Settings
from latencygui.records.version import VERSION
from latencygui.ui.main_window import MainWindow
from latencygui.ui.preferences import recall
from latencygui.ui.theme import apply_scheme

PARK_EVERY_S = 0.1


def create_window(
    make_host: HostFactory,
    settings: Settings,
    limits: Limits,
    save_path: Path | None = None,
    in_process: bool = False,
) -> MainWindow:
    if QApplication.instance() is None:
        _start_qt()
    engine = Engine(make_host, settings, limits, save_path, True, PARK_EVERY_S, in_process)
    return MainWindow(engine)


def show_window(
    make_host: HostFactory,
    settings: Settings,
    limits: Limits,
    request: ModelRequest | None,
    save_path: Path | None = None,
    in_process: bool = False,
) -> Status:
    window = create_window(make_host, settings, limits, save_path, in_process)
    engine = window.engine
    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    window.show()
    if request:
        window.opener.open_request(request, {})
    else:
        QTimer.singleShot(0, window, engine.warm_up)
    loop = QEventLoop()
    window.destroyed.connect(loop.quit)
    # Python sees a signal when the frame timer next runs.
    with on_interrupt(lambda: QTimer.singleShot(0, window, window.close)):
        loop.exec()
    return engine.status


def _start_qt() -> None:
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise Failure(
            "usage",
            "There is no display for the window. Measure with `latencygui run MODEL --save "
            "FILE.latency`, and open that file on a desktop.",
        )
    application = QApplication(["latencygui"])
    application.setOrganizationName("latencygui")
    application.setApplicationVersion(VERSION)
    apply_scheme(recall("scheme"))
    application.styleHints().colorSchemeChanged.connect(lambda: apply_scheme(recall("scheme")))
