"""Starts Qt, which would rather abort the process than raise."""

import ctypes
import importlib
import sys
from collections.abc import Callable
from typing import NoReturn

from latencygui.doctor.desktop_facts import no_window_failure, qt_failure, require_display, try_qt
from latencygui.records.errors import Failure, one_line
from latencygui.records.folders import APPLICATION_ID, resource
from latencygui.records.version import VERSION

GiveUp = Callable[[Failure], NoReturn]


def start_qt(give_up: GiveUp | None = None) -> None:
    """Raises `Failure` where it can. Where Qt has decided to abort, `give_up` has the last word.

    A process that is not ours to end passes none, and waits while Qt is tried in another.
    """
    widgets = sys.modules.get("PySide6.QtWidgets")
    if widgets and widgets.QApplication.instance():
        return
    with require_display():
        try:
            importlib.import_module("PySide6.QtWidgets")
        except Exception as error:
            raise qt_failure(one_line(error)) from error
        if give_up is None and not (facts := try_qt()).started:
            raise no_window_failure(facts)
        _create_application(give_up)


def _create_application(give_up: GiveUp | None) -> None:
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtGui import QIcon
    from PySide6.QtWidgets import QApplication

    from latencygui.ui.preferences import recall
    from latencygui.ui.theme import apply_scheme

    said: list[str] = []

    def hear(kind: QtMsgType, context: object, text: str) -> None:
        said.append(text)
        if kind == QtMsgType.QtFatalMsg and give_up:
            give_up(qt_failure("\n".join(said)))

    if sys.platform == "win32":  # or the taskbar shows Python's icon
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APPLICATION_ID)
    QApplication.setDesktopFileName(APPLICATION_ID)
    QApplication.setOrganizationName("latencygui")
    QApplication.setApplicationVersion(VERSION)
    qInstallMessageHandler(hear)
    try:
        application = QApplication(["latencygui"])
        if not application.screens():  # the first window would abort
            raise qt_failure("\n".join([*said, "it found no screen"]))
    finally:
        qInstallMessageHandler(None)
    if said and sys.stderr:
        print(*said, sep="\n", file=sys.stderr)
    application.setWindowIcon(QIcon(str(resource("icon.svg"))))
    apply_scheme(recall("scheme"))
    application.styleHints().colorSchemeChanged.connect(lambda: apply_scheme(recall("scheme")))
