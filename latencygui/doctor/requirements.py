"""Checks the user's torch without importing it, and words cures that leave it in place."""

import importlib.util
import re
import sys
from pathlib import Path

from latencygui.doctor.facts import Check
from latencygui.records.errors import Failure
from latencygui.text.wording import pip_install

OLDEST_PYTHON, OLDEST_TORCH = (3, 10), (2, 6)
CHOOSE_BUILD = "pytorch.org/get-started gives the command."
GET_COMPILER = (
    "Install g++ (Debian: apt install g++; macOS: xcode-select --install; Windows: MSVC), or name "
    "one in CXX."
)
OTHER_ENVIRONMENT = (
    "Name an environment with torch 2.6 or later: --python PATH, or in the window "
    "“Measure on”. The Python API and --in-process must be started in one."
)


def release(version: str) -> tuple[int, ...]:
    """Returns the first two numbers, so that a vendor's 2.6.0a0+abc counts as 2.6."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def check_torch(interpreter: str, version: str) -> Check:
    """Judges a torch by its version, which is empty if there is none."""
    if not version:
        cure = f"{OTHER_ENVIRONMENT} Or install torch there; {CHOOSE_BUILD}"
        return Check("no-torch", "problem", f"{interpreter} has no torch.", cure)
    if release(version) < OLDEST_TORCH:
        text = f"{interpreter} has torch {version}, which is too old."
        return Check("torch-too-old", "problem", text, OTHER_ENVIRONMENT)
    return Check("torch", "ok", f"torch {version}")


def require_torch(may_be_missing: bool = False) -> None:
    """Raises a Failure unless `import torch` would give this process one that we can use."""
    spec, version = importlib.util.find_spec("torch"), ""
    if spec and spec.origin:
        # The file is read, since an import takes seconds and an old torch may not survive it.
        file = Path(spec.origin).with_name("version.py")
        found = file.is_file() and re.search(r"__version__ = ['\"](.+)['\"]", file.read_text())
        if not found:
            return
        version = found[1]
    check = check_torch(sys.executable, version)
    if check.state == "problem" and (version or not may_be_missing):
        raise Failure("usage", f"{check.text} {check.cure}")


def how_to_install(interpreter: str, package: str, torch_version: str) -> str:
    """Words a pip command for `package` that pins torch, so it fails rather than replace it."""
    # With no lower bound pip falls back on an ancient torchvision, which accepts any torch.
    torchvision = "torchvision~=0.19"
    wanted = {"torchvision": torchvision, "timm": f"timm {torchvision}"}.get(package, package)
    cure = f"Run: {pip_install(interpreter, f'{wanted} torch=={torch_version}')}"
    if torchvision in wanted and re.search("[a-z+]", torch_version):
        return f"Take torchvision from where you got this torch, which is not PyPI's. {cure}"
    return cure
