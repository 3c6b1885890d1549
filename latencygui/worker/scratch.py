"""Gives a worker a folder on disk for large files, which is removed even if it is killed."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

# Its input closes however we end. It forks, so that we have no child to wait for.
_REMOVER = """\
import os, shutil, sys
if not hasattr(os, "fork") or not os.fork():
    sys.stdin.read()
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@functools.cache
def scratch_folder() -> Path:
    folder, (reading, _) = tempfile.mkdtemp(prefix="latencygui-"), os.pipe()
    words, nowhere = [sys.executable, "-I", "-S", "-c", _REMOVER, folder], subprocess.DEVNULL
    remover = subprocess.Popen(
        words, stdin=reading, stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    os.close(reading)
    if hasattr(os, "fork"):
        remover.wait()
    return Path(folder)


@contextlib.contextmanager
def unpacking_in_scratch() -> Iterator[None]:
    """Makes torch's C++ unpack there, since it tidies up only in a process that ends in peace."""
    with mock.patch.dict(os.environ, TMPDIR=str(scratch_folder())):
        yield
