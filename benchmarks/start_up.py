"""Times how soon things appear against a plain script, as medians of interleaved fresh processes.

    python benchmarks/start_up.py [--rounds N] [--device DEVICE]

- the window on screen, against `import torch`;
- from choosing a file in an open window to its first sample, against a script from its launch;
- `latencygui run` to its first sample, and its peak memory, against that script.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
MODELS = ("resnet50", "vgg16")

# Each program prints the wall clock at its moment; CHOOSE also prints when it chose.
IMPORT = "import time, torch; print(time.time(), flush=True)"
WINDOW = """
import time
from latencygui.__main__ import main
from latencygui.ui.shell.main_window import MainWindow
from PySide6.QtCore import QTimer
def painted(window, event):
    QTimer.singleShot(0, lambda: (print(time.time(), flush=True), window.close()))
MainWindow.paintEvent = painted
main([])
"""
PLAIN = """
import sys, time, torch, torchvision
name, path, device = sys.argv[1:]
model = torchvision.models.get_model(name)
model.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
model.to(device).eval()
with torch.no_grad():
    model(torch.randn(1, 3, 224, 224, device=device)).cpu()
print(time.time(), flush=True)
"""
RUN = """
import sys, time
from latencygui.__main__ import main
main(["run", sys.argv[2], "--device", sys.argv[3], "--iterations", "1"])
print(time.time(), flush=True)
"""
CHOOSE = """
import sys, time
from PySide6.QtCore import QEventLoop, QTimer
from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.application import create_window
def wait(ms):
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()
window = create_window(ProcessHost, Settings(sys.argv[3]), Limits())
window.show()
window.engine.warm_up()
wait(int(float(sys.argv[4]) * 1000))
chose = time.time()
window.opener.open(sys.argv[2])
while not len(window.explorer.plots.timeline):
    assert not window.status.failure, window.status.failure
    wait(5)
print(chose, time.time(), flush=True)
window.close()
"""


def launch(program: str, *words: object, watch_memory: bool = False) -> float:
    """Returns the seconds to the program's moment, or its processes' joint peak memory in MB."""
    began, peak = time.time(), 0
    with psutil.Popen(
        [sys.executable, "-c", program, *map(str, words)], stdout=subprocess.PIPE, cwd=ROOT
    ) as process:
        while watch_memory and process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            except psutil.Error:
                continue
            time.sleep(0.002)
        *start, moment = map(float, process.stdout.read().splitlines()[-1].split())
    return peak / 1e6 if watch_memory else moment - (start[0] if start else began)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    seen: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LATENCYGUI_HOME"] = folder
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        save = (
            "import sys, torch, torchvision\nfor name in sys.argv[2:]: torch.save("
            "torchvision.models.get_model(name).state_dict(), f'{sys.argv[1]}/{name}.pth')"
        )
        subprocess.run([sys.executable, "-c", save, folder, *MODELS], check=True)
        trials: dict[str, tuple[object, ...]] = {"import torch": (IMPORT,), "window": (WINDOW,)}
        for name in MODELS:
            words = (name, f"{folder}/{name}.pth", arguments.device)
            # The user spends as long in the file dialog as the script would need in all.
            browsing_s = launch(PLAIN, *words)
            for label, program in (("script", PLAIN), ("run", RUN)):
                trials[f"{name} {label}"] = (program, *words)
                seen[f"{name} {label} MB"].append(launch(program, *words, watch_memory=True))
            trials[f"{name} chosen"] = (CHOOSE, *words, browsing_s)
        order = random.Random(0)
        for _ in range(arguments.rounds):
            for label in order.sample(list(trials), len(trials)):
                seen[label].append(launch(str(trials[label][0]), *trials[label][1:]))
    checks = [("window", "import torch", 0.5)]
    for name in MODELS:
        checks += [
            (f"{name} chosen", f"{name} script", 0.25),
            (f"{name} run", f"{name} script", 1.1),
            (f"{name} run MB", f"{name} script MB", 1.1),
        ]
    missed = False
    for ours, theirs, target in checks:
        a, b = statistics.median(seen[ours]), statistics.median(seen[theirs])
        verdict = "met" if a / b <= target else "MISSED"
        print(
            f"{ours:18}{a:8.2f}  {theirs:19}{b:8.2f}  ratio {a / b:.2f}, target {target}: {verdict}"
        )
        missed |= a / b > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
