"""Gives a worker a folder on disk for large files, which is removed even if it is killed."""

import atexit
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

# The worker may be killed at any time, and a converted model is too large to leave behind.
_SWEEPER = """\
import shutil, sys, time
sys.stdin.read()
for wait in (0, 1):
    time.sleep(wait)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="latencygui-", ignore_cleanup_errors=True) as folder:
        sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # It must outlive the worker's group. Windows ignores this.
        )
        yield Path(folder)
    sweeper.kill()
    sweeper.communicate()


@contextlib.contextmanager
def unpacking_in_scratch() -> Iterator[None]:
    """Makes torch's C++ unpack there, since it tidies up only in a process that ends in peace."""
    with mock.patch.dict(os.environ, TMPDIR=str(_lasting_folder())):
        yield


@functools.cache
def _lasting_folder() -> Path:
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
