"""Starts `latencygui` and `python -m latencygui`: one of the commands, or the window."""

import argparse
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

from latencygui.cli import no_terminal
from latencygui.cli.arguments import limits_of, parse, place_of, request_of, settings_of
from latencygui.cli.output import (
    INTERRUPTED,
    check_outputs,
    print_failure,
    print_result,
    write_files,
)
from latencygui.cli.run_probe import run_probe_command
from latencygui.cli.streams import safe_streams
from latencygui.doctor.requirements import require_torch
from latencygui.engine.hosts.base import HostFactory
from latencygui.engine.hosts.interpreter import find_interpreter
from latencygui.engine.hosts.places import hosts_at
from latencygui.probes import PROBES
from latencygui.protocol.threads import StartThread, start_plain_thread
from latencygui.records import place
from latencygui.records.errors import Failure, one_line
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.recording import Recording
from latencygui.records.settings import Limits
from latencygui.storage import privacy


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    has_no_terminal = no_terminal.has_no_terminal()
    if has_no_terminal:
        no_terminal.print_to_log()
    with safe_streams():
        return _run(words, has_no_terminal)


def _run(words: Sequence[str], has_no_terminal: bool) -> int:
    def report_failure(failure: Failure) -> int:
        code = print_result("--json" in words, Recording(), [], failure)
        if has_no_terminal:
            no_terminal.alert(failure.text)
        return code

    try:
        code = _dispatch(parse(words), lambda failure: _exit_at_once(report_failure(failure)))
        sys.stdout.flush()
    except Failure as failure:
        code = report_failure(failure)
    except KeyboardInterrupt:
        code = INTERRUPTED
    except Exception as error:
        if has_no_terminal:
            no_terminal.alert(f"{one_line(error)}. The details go to {no_terminal.log_path()}.")
        raise
    if any(map(_is_hung_loop, threading.enumerate())):
        _exit_at_once(code)
    return code


def _exit_at_once(code: int) -> NoReturn:
    """Skips Python's shutdown, which would abort under a hung call, as would returning to Qt."""
    sys.stdout.flush()
    os._exit(code)


def _is_hung_loop(thread: threading.Thread) -> bool:
    if thread.name != "timed-loop":
        return False
    thread.join(timeout=1)
    return thread.is_alive()


def _dispatch(arguments: argparse.Namespace, give_up: Callable[[Failure], NoReturn]) -> int:
    privacy.keep_private = vars(arguments).get("keep_private", False)
    place.current = place_of(arguments)
    place.may_ask = arguments.command != "window" and not vars(arguments).get("window")
    if vars(arguments).get("in_process"):
        require_torch()
    # Each command imports only what it needs: `run` no Qt, the window and `report` no torch.
    if arguments.command == "report":
        from latencygui.cli.report import report

        return report(arguments)
    if arguments.command == "run":
        from latencygui.cli.run import run

        return run(arguments, _host_factory(arguments, start_plain_thread))
    if arguments.command == "doctor":
        from latencygui.cli.doctor import doctor

        return doctor(arguments)
    if arguments.command == "launcher":
        from latencygui.cli.launcher import launcher

        return launcher(arguments)
    if vars(arguments).get("window"):
        return _watch_in_window(arguments, give_up)
    if arguments.command in PROBES and PROBES[arguments.command].times_passes:
        # With --json, stdout is ours alone.
        terminal = [os.dup(each) for each in (0, 2 if arguments.json else 1, 2)]
        return run_probe_command(arguments, hosts_at(place.current, terminal))
    if arguments.command in PROBES:
        return run_probe_command(arguments, _host_factory(arguments, start_plain_thread))
    return _open_window(arguments, give_up)


def _open_window(arguments: argparse.Namespace, give_up: Callable[[Failure], NoReturn]) -> int:
    limits = limits_of(arguments)
    check_outputs(arguments, [arguments.model])
    return _run_window(
        arguments, limits, request_of(arguments) if arguments.model else None, give_up
    )


def _watch_in_window(arguments: argparse.Namespace, give_up: Callable[[Failure], NoReturn]) -> int:
    if arguments.json:
        raise Failure("usage", "--json is for the terminal, and --window leaves it. Drop one.")
    command = PROBES[arguments.command].part("command").COMMAND
    options = command.options(arguments)
    check_outputs(arguments, command.sources(arguments))
    # --iterations and --seconds end the script, and not a model that is measured after it.
    limits = Limits(timeout_s=Limits.for_command(None, None, arguments.timeout).timeout_s)
    return _run_window(arguments, limits, (arguments.command, options), give_up)


def _run_window(
    arguments: argparse.Namespace,
    limits: Limits,
    first: ModelRequest | tuple[str, object] | None,
    give_up: Callable[[Failure], NoReturn],
) -> int:
    settings, in_process = settings_of(arguments), vars(arguments).get("in_process", False)
    if in_process:
        import torch  # noqa: F401 - before Qt, which has broken its DLL loading on Windows
    from latencygui.ui.shell.startup import start_qt

    start_qt(give_up)
    from latencygui.ui.preferences import INTERPRETER
    from latencygui.ui.shell.application import create_window, show_window
    from latencygui.ui.shell.place import window_hosts
    from latencygui.ui.threads import loop_is_hung, start_qthread

    if in_process:
        hosts = _host_factory(arguments, start_qthread)
    else:
        if not arguments.via:
            named = arguments.python
            python = INTERPRETER.read() if named is None else find_interpreter(named)
            place.current = Place(python=python)
        hosts = window_hosts(place.current)
    window = create_window(hosts, settings, limits, arguments.save, in_process)
    status, was_interrupted = show_window(window, first)
    failure = write_files(arguments, status.recording, status.reports)
    code = print_failure(failure) or (INTERRUPTED if was_interrupted else 0)
    if loop_is_hung():
        _exit_at_once(code)
    return code


def _host_factory(arguments: argparse.Namespace, start_thread: StartThread) -> HostFactory:
    if not vars(arguments).get("in_process"):
        return hosts_at(place.current)
    from latencygui.api import thread_hosts

    return thread_hosts(start_thread)


if __name__ == "__main__":
    sys.exit(main())
