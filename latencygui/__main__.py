"""`latencygui` and `python -m latencygui`."""

from __future__ import annotations

import argparse
import functools
import io
import os
import sys
import threading
from collections.abc import Sequence

from latencygui.cli.arguments import limits_of, parse, request_of, settings_of
from latencygui.cli.output import INTERRUPTED, check_outputs, print_result, write_files
from latencygui.cli.probe import run_probe_command
from latencygui.cli.probe_commands import PROBE_COMMANDS
from latencygui.engine.host import HostFactory
from latencygui.engine.process_host import ProcessHost
from latencygui.records.errors import Failure
from latencygui.records.recording import Recording
from latencygui.records.threads import StartThread, start_plain_thread


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # for terminals that have no µ
    try:
        code = _dispatch(parse(words))
        if sys.stdout:
            sys.stdout.flush()
    except Failure as failure:
        code = print_result("--json" in words, Recording(), [], failure)
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:  # as after `| head`; the files were written before anything was printed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    if any(thread.name == "timed-loop" and not _ends(thread) for thread in threading.enumerate()):
        _exit_at_once(code)
    return code


def _exit_at_once(code: int) -> None:
    """Shutting Python down under a hung call would abort."""
    if sys.stdout:
        sys.stdout.flush()
    os._exit(code)


def _ends(thread: threading.Thread) -> bool:
    thread.join(timeout=1)
    return not thread.is_alive()


def _dispatch(arguments: argparse.Namespace) -> int:
    # Each command imports only what it needs: `run` no Qt, the window and `report` no torch.
    if arguments.command == "report":
        from latencygui.cli.report import report

        return report(arguments)
    if arguments.command == "run":
        from latencygui.cli.run import run

        return run(arguments, _host_factory(arguments, start_plain_thread))
    if arguments.command in PROBE_COMMANDS:
        return run_probe_command(arguments, functools.partial(ProcessHost, python=arguments.python))
    return _open_window(arguments)


def _open_window(arguments: argparse.Namespace) -> int:
    settings, limits = settings_of(arguments), limits_of(arguments)
    check_outputs(arguments, [arguments.model])
    if arguments.in_process:
        import torch  # noqa: F401 - before Qt, which has broken its DLL loading on Windows
    from latencygui.ui.application import show_window
    from latencygui.ui.threads import loop_is_hung, start_qthread

    status = show_window(
        _host_factory(arguments, start_qthread),
        settings,
        limits,
        request_of(arguments) if arguments.model else None,
        arguments.save,
        in_process=arguments.in_process,
    )
    failure = write_files(arguments, status.recording, status.reports)
    code = print_result(False, status.recording, [], failure)
    if loop_is_hung():
        _exit_at_once(code)
    return code


def _host_factory(arguments: argparse.Namespace, start_thread: StartThread) -> HostFactory:
    if not arguments.in_process:
        return functools.partial(ProcessHost, python=arguments.python)
    if arguments.python:
        raise Failure("usage", "--python names a worker, and --in-process has none. Drop one.")
    from latencygui.api import thread_hosts

    return thread_hosts(start_thread)


if __name__ == "__main__":
    sys.exit(main())
