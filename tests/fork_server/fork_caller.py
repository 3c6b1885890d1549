"""Has server.py run a program in our place: `python fork_caller.py ADDRESS -m MODULE ...`."""

import json
import os
import socket
import sys


def hand_over(address, words):
    """Returns only if the server cannot stand in for a fresh process."""
    order = [sys.executable, words, os.getcwd(), dict(os.environ)]  # noqa: PTH109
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


if __name__ == "__main__":
    hand_over(sys.argv[1], sys.argv[2:])
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
