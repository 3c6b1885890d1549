"""Asks for a machine and its interpreter, and takes them only if torch imports there."""

import contextlib
import functools
import json
import shlex
import threading

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from latencygui.doctor.examine import survey_of
from latencygui.doctor.facts import WorkerFacts
from latencygui.doctor.worker_checks import check_essentials
from latencygui.engine.hosts.interpreter import find_interpreter, own_interpreter
from latencygui.engine.hosts.remote.hosts import RemoteHosts
from latencygui.records.errors import Failure
from latencygui.records.place import Place
from latencygui.records.source import unquoted
from latencygui.ui.dialogs.base import POLL_MS, Dialog, Role
from latencygui.ui.dialogs.ssh_hosts import ssh_hosts
from latencygui.ui.preferences import INTERPRETER, PLACES_JSON
from latencygui.ui.widgets.basic import Label, button, captioned, column, plain_tooltip, row

THIS_MACHINE = "This machine"
MOST_RECENT = 8
_ABOUT = (
    "Latency belongs to a machine and a torch build, so measure where your model will run. "
    "Choose a host, or type a command that reaches one, such as “docker exec -i box”. "
    "It needs only Python, torch and numpy. "
    "An open model from this machine is loaded again, in a new recording."
)


class PlaceDialog(Dialog):
    chosen = Signal(Place, object)  # with the RemoteHosts that are already connected, or None

    def __init__(self, parent: QWidget, current: Place) -> None:
        super().__init__(parent, "Measure on")
        self._remote: RemoteHosts | None = None
        hosts = dict.fromkeys((shlex.join(["ssh", host]) for host in ssh_hosts()), "")
        recent = _recent_places()
        self._pythons = {THIS_MACHINE: INTERPRETER.read(), **recent, **hosts, **recent}
        self._pythons[current.via or THIS_MACHINE] = current.python
        self.machine = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.machine.addItems(list(self._pythons))
        self.machine.setCurrentText(current.via or THIS_MACHINE)
        self.path = QLineEdit()
        self.path.setMinimumWidth(self.fontMetrics().averageCharWidth() * 56)
        self.browse = button("Choose a folder…", self._browse)
        self.progress = Label(role="muted", wrap=True)
        self.problem = Label(role="alert", wrap=True)
        self.problem.setMinimumHeight(self.fontMetrics().lineSpacing() * 3)
        self.problem.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.own = button("Use the default", lambda: self._finish(Place()))
        self.own.setToolTip(plain_tooltip(f"This machine, with {own_interpreter()}"))
        self.buttons.addButton(self.own, Role.ResetRole)
        self.use = self.add_accept_button("Use")
        form = QFormLayout()
        form.addRow(*captioned("Machine", self.machine))
        form.addRow(captioned("Its Python", self.path)[0], row(self.path, self.browse))
        parts = Label(_ABOUT, wrap=True), form, self.progress, self.problem, self.buttons
        self.setLayout(column(*parts, spacing=10, margin=12))
        self.machine.currentTextChanged.connect(self._show_machine)
        self._show_machine()
        self._stage_timer = QTimer(self, interval=POLL_MS)
        self._stage_timer.timeout.connect(self._show_stage)
        self.machine.setFocus()

    @property
    def _via(self) -> str:
        text = self.machine.currentText().strip()
        return "" if text == THIS_MACHINE else text

    def _show_machine(self) -> None:
        self.path.setText(self._pythons.get(self._via or THIS_MACHINE, ""))
        usual = "python3" if self._via else "the one that runs this window"
        self.path.setPlaceholderText(f"{usual}, or name an environment")
        self.browse.setEnabled(not self._via)

    def _browse(self) -> None:
        # It asks for a folder, because some systems' dialogs follow a venv's link out of the venv.
        dialog = QFileDialog(self, "Choose the environment's folder")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.path.setText)
        dialog.open()

    def accept(self) -> None:
        """Checks what was typed first, and closes only if it will do."""
        via, python = self._via, unquoted(self.path.text().strip())
        try:
            place = Place(via, python if via else find_interpreter(python))
        except Failure as failure:
            self.problem.setText(failure.text)
            return
        self._remote = RemoteHosts(place) if via else None
        self._set_busy(True)
        work = functools.partial(survey_of, self._remote or place.python, brief=True)
        self.run_in_background(work, functools.partial(self._judge, place))

    def done(self, result: int) -> None:
        super().done(result)
        self._disconnect()

    def _judge(self, place: Place, facts: WorkerFacts) -> None:
        self._set_busy(False)
        problems = [check for check in check_essentials(facts) if check.state == "problem"]
        if problems:
            text = f"{problems[-1].text} {problems[-1].cure}"
            self.problem.setText(text.replace("with --python", "under Its Python"))
            self._disconnect()
        else:
            self._finish(place)

    def _set_busy(self, busy: bool) -> None:
        self.problem.clear()
        for widget in (self.machine, self.path, self.use):
            widget.setEnabled(not busy)
        if busy:
            self._stage_timer.start()
        else:
            self._stage_timer.stop()
            self.progress.clear()
            self.machine.setFocus()

    def _show_stage(self) -> None:
        link = self._remote.link if self._remote else None
        stage = link.stage if link and not link.is_up else "Importing its torch"
        self.progress.setText(f"{stage}…")

    def _disconnect(self) -> None:
        remote, self._remote = self._remote, None
        if remote:
            # Over a stalled link that takes seconds, for which the window must not stand still.
            threading.Thread(target=remote.close, name="link-closing").start()

    def _finish(self, place: Place) -> None:
        remote = None
        if place.via:
            remote, self._remote = self._remote, None
            _remember(place)
        self.chosen.emit(place, remote)
        super().accept()


def _recent_places() -> dict[str, str]:
    with contextlib.suppress(ValueError, TypeError):
        return {str(via): str(python) for via, python in json.loads(PLACES_JSON.read())}
    return {}


def _remember(place: Place) -> None:
    if not place.has_secret:
        others = [each for each in _recent_places().items() if each[0] != place.via]
        PLACES_JSON.write(json.dumps([(place.via, place.python), *others][:MOST_RECENT]))
