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


if sys.argv[0].endswith("worker/launch.py") and len(sys.argv) == 2:
    from fork_caller import hand_over

    address, *script_probes = os.environ["FORK_SERVER"].split(os.pathsep)
    first = peek_at_stdin()
    if not any(f'"kind": "{kind}"' in first for kind in script_probes):
        hand_over(address, sys.argv)
