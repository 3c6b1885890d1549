"""Packs the part of our source that a relay and its workers need."""

import functools
import hashlib
import importlib.util
import io
import tarfile
from pathlib import Path

from latencygui.records.folders import PACKAGE, shipped_folder

_LEFT_HERE = {"ui", "tab", "cli", "export"}


def source_digest() -> str:
    digest = hashlib.sha256()
    for name, content in _files().items():
        digest.update(f"{name} {len(content)} ".encode() + content)
    return digest.hexdigest()[:20]


def source_archive() -> bytes:
    memory = io.BytesIO()
    with tarfile.open(fileobj=memory, mode="w:gz") as archive:
        for name, content in _files().items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return memory.getvalue()


@functools.cache
def _files() -> dict[str, bytes]:
    paths = {
        f"latencygui/{path.relative_to(PACKAGE).as_posix()}": path
        for path in sorted(PACKAGE.rglob("*.py"))
        if not _LEFT_HERE & set(path.relative_to(PACKAGE).with_suffix("").parts)
    }
    for path in sorted(shipped_folder("resources").glob("architecture*")):
        paths[f"latencygui/resources/{path.name}"] = path
    # With this the relay sees a GPU that is throttled or shared. It is one file of plain Python.
    if (nvml := importlib.util.find_spec("pynvml")) and (nvml.origin or "").endswith("pynvml.py"):
        paths["extras/pynvml.py"] = Path(str(nvml.origin))
    return {name: path.read_bytes() for name, path in paths.items()}
