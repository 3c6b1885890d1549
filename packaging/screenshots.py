"""Takes pictures of the real window. It needs Pillow, which torchvision brings, and no screen.

    python packaging/screenshots.py                     the pictures in docs/
    python packaging/screenshots.py FOLDER [SCENE...]   every scene, small and large, light and dark

QT_SCALE_FACTOR=2 doubles the scale. The GPU's figures come from the recordings in resources/,
which record_lessons.py and record_coldstart.py make. The tutorial has tutorial_screenshots.py.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from PIL import Image  # noqa: E402
from PySide6.QtCore import QCoreApplication, QEvent  # noqa: E402
from record_lessons import wait  # type: ignore[import-not-found]  # noqa: E402

from latencygui.engine.hosts.process import ProcessHost  # noqa: E402
from latencygui.records.folders import resource  # noqa: E402
from latencygui.records.script import Script  # noqa: E402
from latencygui.records.settings import Limits, Settings  # noqa: E402
from latencygui.ui.shell.application import create_window  # noqa: E402
from latencygui.ui.shell.main_window import MainWindow  # noqa: E402

SIZES = ((1024, 640), (1280, 720))
IN_DOCS = {"illusion": "illusion", "layers": "layers-0"}  # the picture of each scene
MODEL = "torchvision:squeezenet1_1"
SCRIPT = """\
import time

import torch
import torchvision

model = torchvision.models.squeezenet1_1().eval()


def read_frames():
    for _ in range(4):
        yield torch.rand(1, 3, 480, 640)


for _ in range(60):
    start = time.perf_counter()
    frames = read_frames()
    print(f"reading took {time.perf_counter() - start:.4f} s")
    batch = torch.cat(list(frames))
    batch = torch.nn.functional.interpolate(batch, size=96)
    scores = model(batch)
    best = scores.argmax(1).tolist()
"""

Scene = Callable[[MainWindow], Iterator[str]]  # It yields a name whenever there is a picture.


def pause(window: MainWindow, seconds: float) -> None:
    end = time.monotonic() + seconds
    wait(window, lambda: time.monotonic() > end)


def open_recording(window: MainWindow, lesson: str) -> None:
    path, before = resource(f"lesson-{lesson}.latency"), window.status.recording
    window.opener.open(str(path))
    wait(window, lambda: window.status.path == path and window.status.recording is not before)


def open_model(window: MainWindow) -> None:
    if not (window.status.request and window.status.request.source == MODEL):
        window.opener.open(MODEL)
        wait(window, lambda: window.status.request and window.status.request.source == MODEL)
        wait(window, lambda: window.status.phase == "measuring")


def show_tab(window: MainWindow, kind: str) -> Any:
    return window.tabs.show_tab(kind)


def run_tab(window: MainWindow, start: Callable[[], object]) -> None:
    start()
    wait(window, lambda: window.status.phase == "probing")
    wait(window, lambda: window.status.phase == "idle")


def write_script() -> Path:
    path = Path(os.environ["LATENCYGUI_HOME"]) / "camera.py"
    path.write_text(SCRIPT, encoding="utf-8")
    return path


def start(window: MainWindow) -> Iterator[str]:
    window.engine.warm_up()
    wait(window, lambda: window.status.devices)
    yield "start"
    window.tabs.show_tab("sweep")
    yield "start-empty-tab"


def illusion(window: MainWindow) -> Iterator[str]:
    open_recording(window, "queue")
    yield "illusion"
    window.commands["runs"].trigger()
    window.explorer.table.selectRow(5)
    yield "illusion-runs"
    window.commands["runs"].trigger()


def lesson(window: MainWindow) -> Iterator[str]:
    window.commands["lesson-profiler"].trigger()
    wait(window, lambda: window.lessons.next.isVisible())
    yield "lesson"
    window.lessons.finish()


def live(window: MainWindow) -> Iterator[str]:
    window.opener.detour.open("demo:rollout", Settings("cpu-queue", synchronize=False))
    wait(window, lambda: window.status.phase == "measuring" and window.status.reports[-1].findings)
    pause(window, 2)
    yield "live"


def tokens(window: MainWindow) -> Iterator[str]:
    model = f"{ROOT / 'tests' / 'generating_models.py'}:gpt2"  # It needs transformers.
    window.opener.detour.open(model, Settings(generate=32, prompt_tokens=16))
    wait(window, lambda: window.status.reports and window.status.reports[-1].summary.tokens)
    pause(window, 3)
    yield "tokens"
    window.opener.detour.end()


def layers(window: MainWindow) -> Iterator[str]:
    open_recording(window, "profiler")
    pages = show_tab(window, "layers").pages
    for index in filter(pages.isTabVisible, range(pages.count())):
        pages.setCurrentIndex(index)
        yield f"layers-{index}"


def deep_layers(window: MainWindow) -> Iterator[str]:
    open_model(window)
    tab = show_tab(window, "layers")
    tab.pages.setCurrentIndex(0)
    run_tab(window, tab.start)
    yield "deep-layers"


def coldstart(window: MainWindow) -> Iterator[str]:
    open_recording(window, "coldstart")
    yield "coldstart"


def sweep(window: MainWindow) -> Iterator[str]:
    open_model(window)
    tab = show_tab(window, "sweep")
    tab.values.setText("1,2,4,8")
    run_tab(window, tab.start)
    yield "sweep"


def tune(window: MainWindow) -> Iterator[str]:
    open_model(window)
    tab = show_tab(window, "tune")
    tab.budget.setValue(20)
    tab.may_compile.setChecked(False)
    run_tab(window, tab.start)
    yield "tune"


def compare(window: MainWindow) -> Iterator[str]:
    open_model(window)
    run_tab(window, show_tab(window, "compare").start)
    yield "compare"


def audit(window: MainWindow) -> Iterator[str]:
    tab = show_tab(window, "audit")
    tab.script.setText(str(write_script()))
    run_tab(window, tab.start)
    yield "audit"


def watch(window: MainWindow) -> Iterator[str]:
    run_tab(window, lambda: window.tabs.watch_script(Script(str(write_script()), ())))
    yield "watch"


SCENES: dict[str, Scene] = {
    scene.__name__: scene
    for scene in (
        *(start, illusion, lesson, layers, coldstart, live, tokens),
        *(deep_layers, sweep, tune, compare, audit, watch),
    )
}


def shoot(window: MainWindow, size: tuple[int, int], scheme: str, path: Path) -> None:
    window.commands[scheme].trigger()
    window.resize(*size)
    pause(window, 0.4)
    if (window.width(), window.height()) != size:
        print(f"{path.name}: the window does not shrink below {window.width()}x{window.height()}")
    window.grab().save(str(path))
    with Image.open(path) as picture:
        few_colours = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    few_colours.save(path, optimize=True)


@contextlib.contextmanager
def fresh_window() -> Iterator[MainWindow]:
    """Opens the window as a new user has it, with an empty state folder."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory() as os.environ["LATENCYGUI_HOME"]:
        window = create_window(ProcessHost, Settings(), Limits())
        window.show()
        try:
            yield window
        finally:
            window.close()
            window.deleteLater()  # Left to the interpreter's exit, Qt crashes now and then.
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def main(folder: Path | None, names: list[str]) -> None:
    with fresh_window() as window:
        for name in names or (SCENES if folder else IN_DOCS):
            for picture in SCENES[name](window):
                if folder:
                    for size in SIZES:
                        for scheme in ("Light", "Dark"):
                            file = f"{picture}-{size[0]}-{scheme.lower()}.png"
                            shoot(window, size, scheme, folder / file)
                elif picture == IN_DOCS.get(name):
                    shoot(window, SIZES[-1], "Light", ROOT / "docs" / f"window-{name}.png")


if __name__ == "__main__":
    if not set(sys.argv[2:]) <= SCENES.keys():
        sys.exit(f"{__doc__}\nThe scenes are {', '.join(SCENES)}.")
    wanted = Path(sys.argv[1]) if sys.argv[1:] else None
    if wanted:
        wanted.mkdir(parents=True, exist_ok=True)
    main(wanted, sys.argv[2:])
