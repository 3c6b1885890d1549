"""Writes scripts and watches them through the real command."""

import os
import shutil
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def write(folder, text, name="script.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return path


def with_queue(folder):
    """Returns an environment whose torch is a queue worked out from the clock."""
    packages = folder / "site-packages"
    packages.mkdir(exist_ok=True)
    shutil.copy(HERE.parent / "audit" / "queued_torch.py", packages)
    shutil.copy(HERE / "queued_models.py", packages / "torch.py")
    return os.environ | {"PYTHONPATH": str(packages)}


def line(document, text):
    """Returns the first statement whose source has this text."""
    return next(each for each in document["statements"] if text in each["source"])


def tops_ms(document):
    return sum(each["cost_ms"] for each in document["statements"] if each["parent"] is None)


def findings(document):
    return [(each["id"], each["line"]) for each in document["findings"]]


def slept(ms):
    """Matches a sleep, which a busy machine lengthens."""
    return pytest.approx(1.35 * ms + 1, abs=0.37 * ms + 1)
