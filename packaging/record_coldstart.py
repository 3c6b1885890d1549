"""Records the cold start of a VGG16 state_dict for the lesson. It needs a GPU.

    python packaging/record_coldstart.py FOLDER [options of `latencygui coldstart`]

Leaves vgg16.pth and lesson-coldstart.latency in FOLDER. Copy the recording to resources/.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORDING = "lesson-coldstart.latency"
SAVE_WEIGHTS = """\
import torch, torchvision
torch.save(torchvision.models.vgg16().state_dict(), 'vgg16.pth')
"""


def main(folder: Path, options: list[str]) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-c", SAVE_WEIGHTS], cwd=folder, check=True)
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    words = ["-m", "latencygui", "coldstart", "vgg16.pth", "--save", RECORDING, *options]
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env={**os.environ, "PYTHONPATH": path}
    )
    if (folder / RECORDING).exists():
        remove_folder_name(folder / RECORDING)
    return done.returncode


def remove_folder_name(recording: Path) -> None:
    """Takes the folder out of the weights' path, since it would mean nothing elsewhere."""
    prefix = json.dumps(repr(f"{recording.parent}{os.sep}")[1:-1])[1:-1]
    with contextlib.closing(sqlite3.connect(recording, isolation_level=None)) as database:
        for table in ("facts", "results"):
            database.execute(f"UPDATE {table} SET json = replace(json, ?, '')", (prefix,))
        database.execute("VACUUM")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
