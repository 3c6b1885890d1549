"""Imports modules once, and forks a worker for each caller: `python server.py ADDRESS MODULE...`.

The caller is the process that latencygui started as its worker: see sitecustomize.py. The fork
runs the real launch.py on the caller's pipes, and ends with the caller. We end when stdin closes.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import socketserver
import sys
import threading

# These are read as a process starts or imports torch, so a fork cannot take other values.
EARLY_VARIABLES = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC", "GLIBC", "OMP", "MKL", "TORCH", "TMP")


def start_conditions(python, variables):
    early = {name: value for name, value in variables.items() if name.startswith(EARLY_VARIABLES)}
    early.pop("TORCHINDUCTOR_CACHE_DIR", None)  # torch sets it in any process that compiles
    return python, early


OUR_CONDITIONS = start_conditions(sys.executable, os.environ)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        python, words, folder, variables = json.loads(self.rfile.readline())
        status = None
        if start_conditions(python, variables) == OUR_CONDITIONS:
            if not (worker := os.fork()):
                become_worker(streams, words, folder, variables)
            threading.Thread(target=self.end_with_caller, args=[worker], daemon=True).start()
            status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError):  # the caller was killed
            self.wfile.write(json.dumps(status).encode() + b"\n")

    def end_with_caller(self, worker):
        with contextlib.suppress(OSError):  # it may have ended by itself
            self.request.recv(1)
            os.kill(worker, signal.SIGKILL)


def become_worker(streams, words, folder, variables):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.modules["torch"].seed()  # or every worker would draw the same random weights
    sys.argv[:] = words
    runpy.run_path(words[0], run_name="__main__")


def main(address, *modules):
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # A collection in a fork would copy every page that it looked at.
    gc.enable()
    server = Server(address, Handler)
    if os.fork():  # Tests count their child processes, so we must not be one.
        return
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        server.handle_request()
        server.collect_children()


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
