"""Shows the first screen: open a file, pick a torchvision model, or try a demo."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPalette, QShowEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QLayout,
    QLineEdit,
    QPushButton,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from latencygui.records.folders import resource
from latencygui.records.recording import DeviceInfo
from latencygui.records.settings import Settings
from latencygui.storage.unsaved import describe_unsaved, unsaved_recordings
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.shell.recent import RecentList
from latencygui.ui.widgets.basic import STRETCH, ElidedLabel, Label, button, card, column, row
from latencygui.ui.widgets.scrolling import Scrolling

RECORDED_ILLUSION = "lesson-queue.latency"


@dataclass(frozen=True)
class TorchvisionModel:
    name: str
    task: str
    parameters: int


def torchvision_models() -> list[TorchvisionModel]:
    rows = json.loads(resource("torchvision_models.json").read_text(encoding="utf-8"))
    return [TorchvisionModel(**each) for each in rows]


class StartPage(QWidget):
    browse = Signal()
    browse_scripts = Signal()
    chosen = Signal(str)  # It carries a MODEL or a recording.
    demo_chosen = Signal(str, Settings)
    lesson_chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.open = button("Open a checkpoint…", self.browse.emit, "primary")
        self.watch = button("Watch a script…", self.browse_scripts.emit)
        self.recorded = button(
            "Open a GPU recording", lambda: self.chosen.emit(str(resource(RECORDED_ILLUSION)))
        )
        self.demo = button("Run the demo", self._run_demo)
        self.demo.setEnabled(False)  # It waits to learn which device can show the illusion.
        self._demo_device: str | None = None
        self.lessons: dict[str, QPushButton] = {}
        for number, lesson in enumerate(LESSONS, start=1):
            choose = functools.partial(self.lesson_chosen.emit, lesson)
            self.lessons[lesson.id] = button(f"{number}.  {lesson.title}", choose, "link")
        links = column(*self.lessons.values(), STRETCH, spacing=2)
        lessons = _section("Lessons", "A few guided steps each.", links)
        # It is one line, so nothing moves.
        self.machine = ElidedLabel("Looking for a GPU…", "muted")
        yours = _section(
            "Your model or script",
            "A state_dict, a training checkpoint, safetensors, TorchScript, a .pt2, a Hugging Face "
            "folder or a .py file. A script runs unchanged, and is timed line by line. You can "
            "also drop a file on this window.",
            column(STRETCH, row(self.open, self.watch, STRETCH)),
        )
        illusion = _section(
            "See the illusion",
            "A stopwatch without synchronize reads a fraction of the truth for a dozen calls, "
            "and then jumps. Flip the toggles to find out why.",
            column(STRETCH, row(self.recorded, self.demo, STRETCH), self.machine),
        )
        heading = column(
            Label("How long does your model really take?", scale=2, bold=True),
            Label("And why did your stopwatch say otherwise?", "muted", scale=1.3),
        )
        left = column(yours, illusion, lessons, spacing=10)
        self.recent = RecentList()
        self.unsaved_total = ElidedLabel(role="muted")
        self.unsaved = QPushButton("Open or delete…")
        lists = column((self.recent, 1), row((self.unsaved_total, 1), self.unsaved))
        self._recent_section = _section("Recent", "", lists)
        right = column((self._recent_section, 2), (self._model_list(), 3), spacing=10)
        choices = row((left, 1), (right, 1), spacing=10)
        content = QWidget()
        content.setLayout(column(heading, choices, spacing=20))
        content.setMaximumSize(self.fontMetrics().height() * 74, self.fontMetrics().height() * 42)
        centred = column(STRETCH, (row(STRETCH, (content, 20), STRETCH), 20), STRETCH)
        page = Scrolling(centred, "The first screen")  # A banner above it may leave little room.
        page.setBackgroundRole(QPalette.ColorRole.Window)
        page.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(page))

    def showEvent(self, event: QShowEvent) -> None:
        self.reload_recent()

    def reload_recent(self) -> None:
        self.recent.reload()
        self.unsaved_total.setText(describe_unsaved())
        for widget in (self.unsaved_total, self.unsaved):
            widget.setVisible(bool(unsaved_recordings()))
        self._recent_section.setVisible(bool(self.recent.entries))

    def show_devices(self, devices: Sequence[DeviceInfo], has_no_worker: bool) -> None:
        if not devices:
            if has_no_worker:
                self.machine.setText("torch did not start. Help > Check this machine says why.")
            return
        gpu = next((each for each in devices if each.queues_work and not each.emulated), None)
        self.machine.setText(
            f"The demo runs on your {gpu.name}."
            if gpu
            else "torch finds no GPU here, so the demo emulates one on the CPU."
        )
        self._demo_device = gpu.id if gpu else "cpu-queue"
        self.demo.setEnabled(True)

    def _run_demo(self) -> None:
        self.demo_chosen.emit("demo:rollout", Settings(self._demo_device, synchronize=False))

    def _model_list(self) -> QWidget:
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search, such as resnet or detection")
        self.search.setAccessibleName("Search torchvision's models")
        self.search.setClearButtonEnabled(True)
        self.models = QTreeWidget()
        self.models.setAccessibleName("torchvision's models")
        self.models.setHeaderLabels(["Name", "Task", "Parameters"])
        self.models.setRootIsDecorated(False)
        self.models.setUniformRowHeights(True)
        self.models.header().setStretchLastSection(False)
        self.models.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.models.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self._model_rows: list[QTreeWidgetItem] = []
        for model in torchvision_models():
            cells = [model.name, model.task, f"{model.parameters / 1e6:.1f} M"]
            item = QTreeWidgetItem(self.models, cells)
            item.setTextAlignment(2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self._model_rows.append(item)
        self.measure = button("Measure", self._measure_current)
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self._measure_current)
        self.models.itemActivated.connect(self._measure_current)
        self._filter("")
        return _section(
            "A torchvision model",
            "With random weights; nothing is downloaded.",
            column(row(self.search, self.measure), self.models),
        )

    def _filter(self, text: str) -> None:
        words = text.lower().split()
        for item in self._model_rows:
            item.setHidden(not all(word in f"{item.text(0)} {item.text(1)}" for word in words))
        matches = [item for item in self._model_rows if not item.isHidden()]
        self.measure.setEnabled(bool(matches))
        if matches:
            exact = (item for item in matches if [item.text(0)] == words)
            self.models.setCurrentItem(next(exact, matches[0]))

    def _measure_current(self) -> None:
        if self.measure.isEnabled() and (item := self.models.currentItem()):
            self.chosen.emit(f"torchvision:{item.text(0)}")


def _section(title: str, text: str, controls: QLayout) -> QWidget:
    about = [Label(text, wrap=True)] if text else []
    return card(column(Label(title, scale=1.25, bold=True), *about, (controls, 1), margin=12))
