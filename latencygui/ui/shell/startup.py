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
    """Starts Qt or raises `Failure`. Where Qt has decided to abort, it calls `give_up` first.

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

    from latencygui.ui.preferences import SCHEME
    from latencygui.ui.theme import apply_scheme

    messages: list[str] = []

    def collect(kind: QtMsgType, context: object, text: str) -> None:
        messages.append(text)
        if kind == QtMsgType.QtFatalMsg and give_up:
            give_up(qt_failure("\n".join(messages)))

    if sys.platform == "win32":  # Otherwise the taskbar shows Python's icon.
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APPLICATION_ID)
    QApplication.setDesktopFileName(APPLICATION_ID)
    QApplication.setOrganizationName("latencygui")
    QApplication.setApplicationVersion(VERSION)
    qInstallMessageHandler(collect)
    try:
        application = QApplication(["latencygui"])
        if not application.screens():  # The first window would abort.
            raise qt_failure("\n".join([*messages, "it found no screen"]))
    finally:
        qInstallMessageHandler(None)
    if messages and sys.stderr:
        print(*messages, sep="\n", file=sys.stderr)
    application.setWindowIcon(QIcon(str(resource("icon.svg"))))
    apply_scheme(SCHEME.read())
    application.styleHints().colorSchemeChanged.connect(lambda: apply_scheme(SCHEME.read()))
