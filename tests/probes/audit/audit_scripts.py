"""Writes scripts for the audit's tests."""

import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest


def write_script(folder, text, name="script.py", queued=False):
    if queued:
        shutil.copy(Path(__file__).with_name("queued_torch.py"), folder / "torch.py")
    (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return folder / name


def apply_diff(diff_file, folder):
    if not shutil.which("patch"):
        pytest.skip("needs the patch program")
    subprocess.run(["patch", "-p1", "--binary", "-i", diff_file], cwd=folder, check=True)


def pairs(document):
    return [(t["start_line"], t["stop_line"], t["count"]) for t in document["timers"]]


def verdicts(document):
    return [timer["verdict"] for timer in document["timers"]]


def labelled(document):
    """Gives each timer by the comment on the line of its stop."""
    return {t["source"][-1]["text"].rpartition("# ")[2]: t for t in document["timers"]}


def kinds(document):
    return {label: timer["basis"]["kind"] for label, timer in labelled(document).items()}
