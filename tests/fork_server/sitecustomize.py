"""Has server.py run this process's program, if that is a worker's, and ends as that one does.

`pytest.mark.preloaded` puts this folder on PYTHONPATH, so that Python imports the file at start-up.
"""

import os
import sys


def peek_at_stdin():
    """Waits for the first message, and leaves it in the pipe."""
    import ctypes

    reading, writing = os.pipe()
    ctypes.CDLL(None).tee(0, writing, ctypes.c_size_t(4096), 0)
    os.close(writing)
    with os.fdopen(reading, "rb") as copy:
        return copy.readline().decode()


def hand_over(address, *script_probes):
    """Returns only if this process must do its own work."""
    import json
    import socket

    first = peek_at_stdin()
    if any(f'"kind": "{kind}"' in first for kind in script_probes):
        return
    order = [sys.executable, sys.argv, os.getcwd(), dict(os.environ)]  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server, server.makefile() as replies:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps(order).encode() + b"\n")
        status = json.loads(replies.readline())
    if status is None:
        return
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


if sys.argv[0].endswith("worker/launch.py") and len(sys.argv) == 2:
    hand_over(*os.environ["FORK_SERVER"].split(os.pathsep))
