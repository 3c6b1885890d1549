"""Makes a Python environment that has this one's torch, and nothing of latencygui's."""

import re
import sysconfig
import venv
from pathlib import Path

LEFT_OUT = re.compile(r"latencygui|psutil|torchvision|timm|transformers|pyside|pynvml|\.pth$", re.I)


def bare_environment(folder: Path, with_torch: bool = True) -> Path:
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir() if with_torch else ():
        if not LEFT_OUT.search(entry.name):
            (site / entry.name).symlink_to(entry)
    return folder
