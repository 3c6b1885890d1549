"""Plays a restless user of the real window. Each action is one method."""

import contextlib
import random
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from PySide6.QtCore import QEvent, QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractItemView, QApplication, QFileDialog, QLineEdit, QMessageBox

from latencygui.engine.hosts.base import Deliver, HostFactory
from latencygui.engine.hosts.places import hosts_at
from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.status import Status
from latencygui.probes import PROBES
from latencygui.records import place
from latencygui.records.recording import Recording, Run
from latencygui.records.script import Script
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.application import create_window

SUBJECT = Path(__file__).with_name("subject.py")
SCRIPT = SUBJECT.with_name("script.py")
TALKER = f"{SUBJECT.with_name('generating.py')}:talker"
MODEL_PROBES = [kind for kind, probe in PROBES.items() if not probe.runs_script]
PATIENCE_S = 60.0
# Opens are few, since each costs an import of torch.
WEIGHTS = {"toggle": 500, "adjust": 170, "pause": 80, "stop": 60, "export": 70, "save": 40}
WEIGHTS |= {"clear": 50, "browse": 10, "probe": 8, "open": 6, "reload": 3, "view": 3, "watch": 4}
WEIGHTS |= {"generate": 4}


class Hang(Exception):
    pass


class User:
    def __init__(self, device: str, folder: Path, seed: int, is_linked: bool) -> None:
        self.random = random.Random(seed)
        self.workers: list[psutil.Process] = []  # all that this window has started
        self.ring_folders: list[Path] = []
        self.recordings: list[Recording] = []  # those not yet checked; the last is on screen
        self.exports: list[tuple[Path, Recording, dict[int, int]]] = []
        self.saved: dict[Recording, Path] = {}
        self.opened_ns: list[int] = []
        self.errors: list[BaseException] = []  # raised in slots and on other threads
        self.kills = 0
        self._folder, self._files, self._subject_index = folder, 0, 0
        self._last_saved: Path | None = None
        self._wanted: dict[str, Any] = {}  # what the controls were last set to
        self._halted = False  # We halted it, so it is right that nothing is measured.
        self.watched: list[tuple[Run, Path]] = []  # each with the script's own log
        self._is_linked = is_linked
        hosts: HostFactory = self._start_worker
        if is_linked:
            via = shlex.join(["env", f"XDG_CACHE_HOME={folder}"])
            place.current = place.Place(via, sys.executable)
            hosts = hosts_at(place.current)
        self.window = create_window(hosts, Settings(device=device), Limits())
        self._engine, self._page = self.window.engine, self.window.explorer
        self._note_recordings()
        self.window.show()

    @property
    def status(self) -> Status:
        return self._engine.status

    def wait(self, seconds: float) -> None:
        loop = QEventLoop()
        QTimer.singleShot(int(seconds * 1e3), loop.quit)
        loop.exec()
        # We act between event loops, and Qt 6.6 would keep what we close until an outer one ran.
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def until(self, condition: Callable[[], object], what: str) -> None:
        end = time.monotonic() + PATIENCE_S
        while not condition():
            if self.errors:
                raise self.errors.pop()
            if time.monotonic() > end:
                raise Hang(f"waited {PATIENCE_S:g} s for {what}; the phase is {self.status.phase}")
            self.wait(0.005)

    def settle(self) -> None:
        """Waits until samples arrive under what the controls say."""
        self._resume()
        self.until(self._measures_as_wanted, f"a run with {self._wanted}")
        run = self.status.recording.runs[-1]
        had = len(run.samples)
        self.until(lambda: self._is_well() and len(run.samples) > had, "the next sample")

    def toggle(self) -> None:
        panel = self._page.settings
        boxes = {**panel.toggles, **{key: panel.switches[key] for key in ("grad", "read_output")}}
        key = self.random.choice(list(boxes))
        key = key if boxes[key].isEnabled() else "synchronize"
        boxes[key].click()
        self._wanted[key] = boxes[key].isChecked()

    def adjust(self) -> None:
        key = self.random.choice(("threads", "idle_ms", "inputs", "dtype"))
        bar = self._page.model_bar
        if key == "inputs":
            self._wanted[key] = (f"{self.random.randint(1, 3)}x3x16x16",)
            bar.input.selectAll()
            bar.input.insert(self._wanted[key][0])
            QTest.keyClick(bar.input, Qt.Key.Key_Return)
        elif key == "dtype":
            self._wanted[key] = self.random.choice(("float32", "float64", "bfloat16"))
            bar.dtype.activated.emit(bar.dtype.findData(self._wanted[key]))
        else:
            box = self._page.settings.numbers[key]
            self._wanted[key] = box.minimum() + (1 if box.value() == box.minimum() else 0)
            box.setValue(self._wanted[key])

    def pause(self) -> None:
        """Pauses or starts, as the one button does."""
        if self._halted:
            self._resume()
        else:
            self._catch_up()
            self.until(lambda: self.window.commands["start"].text() == "Pause", "a run to pause")
            self._halted = True
            self.window.commands["start"].trigger()

    def stop(self) -> None:
        if not self._halted:  # A second Stop would end the worker.
            self._catch_up()
            self._halted = True
            self.window.commands["stop"].trigger()

    def clear(self) -> None:
        shown = self._with_runs()
        self.window.commands["clear"].trigger()
        self.until(lambda: self.status.recording is not shown, "Clear")

    def export(self) -> None:
        shown, path = self._with_runs(), self._new_path("csv")
        self.exports.append((path, shown, {run.number: len(run.samples) for run in shown.runs}))
        self.window.exporter.export_table(path, "iterations", None, False)

    def save(self) -> None:
        shown, path = self._with_runs(), self._new_path("latency")
        dialog = self._dialog_of("save")
        name = dialog.findChild(QLineEdit, "fileNameEdit")
        assert name is not None
        for view in dialog.findChildren(QAbstractItemView):  # A selected file would be the choice.
            view.clearSelection()
        name.setText(str(path))
        QTimer.singleShot(1000, dialog, self._refuse_question)
        dialog.accept()
        self.until(lambda: self.status.path == path, "Save")
        self.saved[shown] = self._last_saved = path

    def browse(self) -> None:
        """Cancels the Open dialog, so that a spare worker starts and is dropped."""
        self.settle()
        dialog = self._dialog_of("open")
        self.wait(self.random.uniform(0, 0.2))
        dialog.reject()
        self.until(lambda: len(self.living_workers()) == 1, "the spare worker to end")

    def probe(self) -> None:
        self.settle()
        tab = self.window.tabs.show_tab(self.random.choice(MODEL_PROBES))
        assert tab is not None
        self._halted = True
        tab.run.click()
        self.until(lambda: self.status.phase == "probing", "the probe")
        self.wait(self.random.uniform(0, 1.5))
        tab.cancel.click()
        self.until(lambda: self.status.phase == "idle", "the probe to end")
        self.window.tabs.show_tab("latency")

    def watch(self) -> None:
        """Watches a script for a while, stops it, and opens a model again."""
        self._catch_up()
        log = self._new_path("passes")
        self.opened_ns.append(time.perf_counter_ns())
        self.window.tabs.watch_script(Script(str(SCRIPT), (str(log),)))
        self.until(lambda: self.status.probe and self.status.recording.sample_count, "its passes")
        self.wait(self.random.uniform(0.5, 1.5))
        self.window.commands["stop"].trigger()
        self.until(lambda: self.status.phase == "idle", "the script to end")
        self.watched.append((self.status.recording.runs[-1], log))
        self.window.tabs.show_tab("latency")
        self.open()

    def generate(self) -> None:
        """Changes a request's length and the toggles while it runs, and opens a model again."""
        self._open_model(TALKER)
        bar = self._page.request_bar
        self._catch_up()
        bar.flip()
        self._catch_up()
        for new_tokens in self.random.sample(range(2, 12), 8):
            bar.new_tokens.setValue(new_tokens)
            self._wanted["generate"] = new_tokens
            self.settle()
            self.wait(self.random.uniform(0, 0.3))
            self.random.choice((self.toggle, self.export, self.pause))()
        if self.random.random() < 0.5:
            self.kill()
        del self._wanted["generate"]
        self.open()

    def open(self) -> None:
        self._subject_index = 1 - self._subject_index
        self._open_model(f"{SUBJECT}:subject({self._subject_index})")

    def reload(self) -> None:
        self._load(self.window.commands["reload"].trigger)

    def view(self) -> None:
        """Opens a saved recording, and then a model again."""
        self.opened_ns.append(time.perf_counter_ns())
        self.window.opener.open(str(self._last_saved))
        self.until(lambda: self.window.status.is_opened, "the recording")
        self.open()

    def kill(self) -> None:
        self.settle()
        self.wait(self.random.uniform(0, 0.05))
        self.random.choice((self.toggle, self.export, self.pause, lambda: None))()
        self._kill_worker()

    def kill_twice(self) -> None:
        """Kills the worker, and then the next one while it is starting."""
        self.kill()
        self._resume()
        self.until(self.living_workers, "the next worker")
        self.wait(self.random.uniform(0, 1))
        self._kill_worker()

    def living_workers(self) -> list[psutil.Process]:
        for each in psutil.Process().children(recursive=True) if self._is_linked else ():
            with contextlib.suppress(psutil.Error, IndexError):
                program, ring = each.cmdline()[1], each.cmdline()[2]
                if program.endswith("launch.py") and ring != "--run" and each not in self.workers:
                    self.workers.append(each)
                    self.ring_folders.append(Path(ring).parent)
        return [worker for worker in self.workers if worker.is_running()]

    def _kill_worker(self) -> None:
        self.until(lambda: len(self.living_workers()) == 1, "earlier workers to end")
        (worker,) = self.living_workers()
        worker.kill()
        self.kills, self._halted = self.kills + 1, True
        self.until(lambda: self.window.status.failure, "word of the killed worker")

    def _open_model(self, source: str) -> None:
        self._wanted = {k: v for k, v in self._wanted.items() if k not in ("inputs", "dtype")}
        self._load(lambda: self.window.opener.open(source))

    def _load(self, ask: Callable[[], None]) -> None:
        self._catch_up()
        self.opened_ns.append(time.perf_counter_ns())
        ask()
        self._halted = False
        self.settle()

    def _resume(self) -> None:
        self._catch_up()
        if self._halted:
            self.until(lambda: self.window.status.phase in ("idle", "paused"), "Stop or Pause")
            self._halted = False
            self.window.commands["start"].trigger()
            self._catch_up()
            self.until(lambda: self.window.commands["stop"].isEnabled(), "Start")

    def _catch_up(self) -> None:
        """Waits until the window shows the effect of all that we have done."""
        answers: list[Status] = []
        self._engine.refresh(answers.append)
        self.until(lambda: answers, "the engine")
        self.window.refresh()

    def _is_well(self) -> bool:
        if failure := self.status.failure or self.status.storage_failure:
            raise RuntimeError(f"{failure.text}\n{failure.detail}")
        return True

    def _measures_as_wanted(self) -> bool:
        status = self.status
        return (
            self._is_well()
            and status.phase == "measuring"
            and status.chosen is not None
            and all(getattr(status.chosen.settings, k) == v for k, v in self._wanted.items())
        )

    def _with_runs(self) -> Recording:
        self._catch_up()
        if not self.window.status.reports:
            self.settle()
            self._catch_up()
        return self.status.recording

    def _dialog_of(self, command: str) -> QFileDialog:
        self.window.commands[command].trigger()
        return next(each for each in self.window.findChildren(QFileDialog) if each.isVisible())

    def _refuse_question(self) -> None:
        if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
            self.errors.append(RuntimeError(f"The window asked: {box.text()}"))
            box.reject()

    def _new_path(self, suffix: str) -> Path:
        self._files += 1
        return self._folder / f"résultat {self._files}.{suffix}"

    def _start_worker(self, deliver: Deliver) -> ProcessHost:
        host = ProcessHost(deliver)
        self.workers.append(psutil.Process(host.pid))
        self.ring_folders.append(host.folder)
        return host

    def _note_recordings(self) -> None:
        tell_window = self._engine.on_change

        def on_change() -> None:
            status = self.status
            if not status.is_opened and status.recording not in self.recordings[-1:]:
                self.recordings.append(status.recording)
            tell_window()

        self._engine.on_change = on_change
