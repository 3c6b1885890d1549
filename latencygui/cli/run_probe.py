"""Runs the command of any probe, as its `COMMAND` describes it."""

import argparse
import sys

from latencygui.cli.arguments import request_of, settings_of
from latencygui.cli.driving import drive
from latencygui.cli.output import (
    INTERRUPTED,
    OUTPUTS,
    check_outputs,
    print_failure,
    print_json,
    write_files,
)
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import HostFactory
from latencygui.export.json_document import header, result_values, run_values
from latencygui.probes import PROBES
from latencygui.probes.presenter import result_text, typed_result
from latencygui.records.errors import Failure
from latencygui.records.settings import Limits
from latencygui.text.terminal import printable


def run_probe_command(arguments: argparse.Namespace, make_host: HostFactory) -> int:
    kind, command = arguments.command, PROBES[arguments.command].part("command").COMMAND
    request = None if PROBES[kind].runs_script else request_of(arguments)
    options = command.options(arguments)
    sources = [vars(arguments).get("model"), *command.sources(arguments)]
    check_outputs(arguments, sources, OUTPUTS | command.outputs)
    limits = Limits.for_command(None, None, arguments.timeout)
    engine = Engine(make_host, settings_of(arguments), limits, arguments.save)
    engine.probe(kind, options, request)
    times_passes = PROBES[kind].times_passes  # The script then has the terminal to itself.
    interrupted = drive(engine, lambda status: f"{status.stage}…", is_quiet=times_passes)
    status = engine.status
    result, failure = status.recording.latest(kind), status.failure or status.storage_failure
    said = ""
    if result:
        unwritten = write_files(arguments, status.recording, status.reports)
        failure = failure or unwritten
        try:
            command.finish(arguments, typed_result(result))
            said = command.keep_files(arguments, typed_result(result), status.files)
        except Failure as error:
            failure = failure or error
    if arguments.json:
        runs = {"runs": list(map(run_values, status.reports))} if times_passes else {}
        found = result_values(result) if result else {}
        print_json(header(status.recording, failure) | runs | found)
    elif result:
        print(printable(result_text(result)))
    if said:
        sys.stdout.flush()
        print(f"latencygui: {printable(said)}", file=sys.stderr)
    code = print_failure(failure)
    if interrupted:
        return INTERRUPTED
    return command.exit_status(arguments, typed_result(result)) if result and not code else code
