"""Hashes a file of any size. hashlib.file_digest would do so from Python 3.11 on."""

import hashlib
from pathlib import Path
from typing import BinaryIO


def stream_digest(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := file.read(2**20):
        digest.update(block)
    return digest.hexdigest()


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return stream_digest(file)
