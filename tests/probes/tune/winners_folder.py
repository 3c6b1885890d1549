"""Runs a folder that `tune --out` wrote, as its user would."""

import subprocess
import sys

WITHOUT_US = """
import runpy, sys
sys.modules["latencygui"] = None
globals().update(runpy.run_path(sys.argv.pop(), run_name="__main__"))
"""


def run_moved(folder, then=""):
    """Returns what it prints after a move, from elsewhere. `then` is code that follows it."""
    moved = folder.rename(folder.with_name("moved é"))
    words = [sys.executable, "-I", "-c", WITHOUT_US + then, moved / "run.py"]
    done = subprocess.run(words, capture_output=True, text=True, cwd=folder.anchor)
    assert done.returncode == 0, done.stderr
    return done.stdout
