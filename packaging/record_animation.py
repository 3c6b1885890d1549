"""Films the real window on a GPU for the README. It needs Pillow, which torchvision brings.

python packaging/record_animation.py docs/illusion.gif [DEVICE]
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from PIL import Image
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QImage

from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.application import create_window
from latencygui.ui.shell.main_window import MainWindow

FRAME_MS, LAST_FRAME_MS, COLOURS = 250, 2500, 96
# The toggles to click, and the seconds to watch: the illusion, its false cure, and the truth.
SCENES = (((), 4.0), (("empty_cache",), 3.5), (("empty_cache", "synchronize"), 3.5))


def pass_time(window: MainWindow, ms: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()
    if window.status.failure:
        raise window.status.failure


def film(window: MainWindow) -> list[Image.Image]:
    while not (window.status.reports and window.status.reports[0].summary.iterations):
        pass_time(window, 10)
    frames = []
    for keys, seconds in SCENES:
        settings = window.status.settings
        window.engine.change(**{key: not getattr(settings, key) for key in keys})
        began = time.monotonic()
        for index in range(1, int(seconds * 1000 / FRAME_MS) + 1):
            pass_time(window, max(1, int(index * FRAME_MS - (time.monotonic() - began) * 1000)))
            picture = window.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
            size = (picture.width(), picture.height())
            frames.append(Image.frombytes("RGBA", size, bytes(picture.constBits())).convert("RGB"))
    return frames


def save(frames: list[Image.Image], path: Path) -> None:
    """Saves a GIF with one palette, so that a frame needs to hold only what changed."""
    width, height = frames[0].size
    sheet = Image.new("RGB", (width, height * 2))
    for index, frame in enumerate((frames[len(frames) // 2], frames[-1])):
        sheet.paste(frame, (0, index * height))
    palette = sheet.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def main(path: Path, device: str = "cuda") -> None:
    window = create_window(ProcessHost, Settings(device, synchronize=False), Limits())
    window.resize(1280, 720)
    window.show()
    try:
        window.opener.open_request(ModelRequest("demo:rollout"), {})
        save(film(window), path)
    finally:
        window.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
