"""Kills a worker and removes its folder when stdin closes: `python guard.py PID FOLDER`.

Our stdin closes however our parent ends. The worker cannot watch for that itself, since a
hung call may hold its GIL. Standard library only.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def kill_with_children(pid: int) -> None:
    with contextlib.suppress(OSError):
        if sys.platform == "win32":  # its children end with its job: see worker/launch.py
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill_with_children(int(sys.argv[1]))
    for _ in range(50):  # Windows keeps the file until the worker has let go of it
        shutil.rmtree(sys.argv[2], ignore_errors=True)
        if not os.path.exists(sys.argv[2]):  # noqa: PTH110 - pathlib is slow to import
            break
        time.sleep(0.1)
