"""Looks at what the window needs, without importing Qt."""

import contextlib
import ctypes
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace

from latencygui.doctor.desktop_checks import PATH_VARIABLES, why_no_window
from latencygui.doctor.facts import DesktopFacts
from latencygui.doctor.side_process import run_with_limit
from latencygui.doctor.system_libraries import find_installer, missing_libraries
from latencygui.engine.hosts.interpreter import own_interpreter
from latencygui.records.errors import Failure

DISPLAY_LIMIT_S = 10.0
QT_LIMIT_S = 60.0
_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "LD_LIBRARY_PATH", *PATH_VARIABLES)
_PACKAGES = {"PySide6": "PySide6-Essentials", "pyqtgraph": "pyqtgraph"}
_OTHER_QTS = ("opencv-python", "opencv-contrib-python")
_START_QT = """
import os, sys
sys.path[:] = filter(None, sys.path)
def say(kind, context, text):
    print(text, file=sys.stderr, flush=True)
    if kind == QtCore.QtMsgType.QtFatalMsg:
        os._exit(1)
try:
    from PySide6 import QtCore, QtWidgets
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")
QtCore.qInstallMessageHandler(say)
application = QtWidgets.QApplication([])
print(f"Qt {QtCore.qVersion()} on {application.platformName()}", flush=True)
os._exit(0)
"""


@contextlib.contextmanager
def require_display() -> Iterator[None]:
    """Raises Failure for what can be seen at once, before Qt would abort or wait for ever."""
    facts = _quick_facts()
    with _x11_answers(facts) as answers:
        if not answers or facts.has_no_display or facts.missing_packages:
            raise no_window_failure(_all_facts(display_is_silent=not answers))
        yield


def qt_failure(said: str) -> Failure:
    """Returns the cause and cure for what Qt said when it could not start."""
    return no_window_failure(_all_facts(said))


def no_window_failure(facts: DesktopFacts) -> Failure:
    text = " ".join(f"{check.text} {check.cure}" for check in reversed(why_no_window(facts)))
    return Failure("usage", text, facts.said)


def try_qt(stop: threading.Event | None = None) -> DesktopFacts:
    """Starts Qt in a process of its own, where it may crash."""
    with _x11_answers(_quick_facts()) as answers:
        if not answers:
            return _all_facts(display_is_silent=True)
        ended = run_with_limit([own_interpreter(), "-c", _START_QT], QT_LIMIT_S, stop)
    if ended.fault:
        return _all_facts(ended.errors or f"Python {ended.fault}")
    started = ended.output.strip().rpartition("\n")[2]
    return replace(_all_facts(), started=started, other_qts=_other_qts())


def _quick_facts() -> DesktopFacts:
    """Gathers only what costs no time, since every start of the window waits for it."""
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    missing = [name for module, name in _PACKAGES.items() if not importlib.util.find_spec(module)]
    return DesktopFacts(sys.platform, own_interpreter(), variables, tuple(missing))


def _all_facts(said: str = "", display_is_silent: bool = False) -> DesktopFacts:
    return replace(
        _quick_facts(),
        missing_libraries=missing_libraries() if sys.platform == "linux" else (),
        installer=find_installer(),
        said=said,
        display_is_silent=display_is_silent,
    )


def _other_qts() -> tuple[str, ...]:
    import importlib.metadata  # It is slow, and of no use to a healthy start.

    if sys.platform != "linux":  # Only there do OpenCV's wheels have Qt.
        return ()
    return tuple(name for name in _OTHER_QTS if list(importlib.metadata.distributions(name=name)))


@contextlib.contextmanager
def _x11_answers(facts: DesktopFacts) -> Iterator[bool]:
    """Yields whether the X server answers, or True where there is none to ask.

    The connection is held meanwhile, since a server resets itself when its last client leaves.
    """
    xcb = None
    if facts.uses_x11 and facts.variables.get("DISPLAY"):
        with contextlib.suppress(OSError):
            xcb = ctypes.CDLL("libxcb.so.1")
    if xcb is None:
        yield True
        return
    connect, connections = xcb.xcb_connect, []
    connect.restype = ctypes.c_void_p
    thread = threading.Thread(target=lambda: connections.append(connect(None, None)), daemon=True)
    thread.start()
    thread.join(DISPLAY_LIMIT_S)
    if not connections:
        yield False
        return
    connection = ctypes.c_void_p(connections[0])
    try:
        yield not xcb.xcb_connection_has_error(connection)
    finally:
        xcb.xcb_disconnect(connection)
