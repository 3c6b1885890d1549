"""What the commands that run a probe have in common."""

from __future__ import annotations

import argparse

from latencygui.cli.arguments import request_of, settings_of
from latencygui.cli.driving import drive
from latencygui.cli.output import INTERRUPTED, check_outputs, print_failure, to_json, write_files
from latencygui.cli.probe_commands import format_result, probe_command
from latencygui.cli.table import printable
from latencygui.engine.engine import Engine
from latencygui.engine.host import HostFactory
from latencygui.records.errors import Failure
from latencygui.records.settings import Limits
from latencygui.storage.json_export import header, result_values


def run_probe_command(arguments: argparse.Namespace, make_host: HostFactory) -> int:
    kind, command = arguments.command, probe_command(arguments.command)
    request = request_of(arguments) if command.needs_model else None
    options = command.options(arguments)
    named = [vars(arguments).get(name) for name in ("model", "script")]
    named += vars(arguments).get("script_arguments", ())
    check_outputs(arguments, [*named, *command.sources(arguments)])
    limits = Limits.for_command(None, None, arguments.timeout)
    engine = Engine(make_host, settings_of(arguments), limits, arguments.save)
    engine.probe(kind, options, request)
    interrupted = drive(engine, lambda status: f"{status.stage}…")
    status = engine.status
    result, failure = status.recording.latest(kind), status.failure or status.storage_failure
    if result:
        unwritten = write_files(arguments, status.recording, ())
        failure = failure or unwritten
        try:
            command.finish(arguments, result)
        except Failure as error:
            failure = failure or error
    if arguments.json:
        print(
            to_json(header(status.recording, failure) | (result_values(result) if result else {}))
        )
    elif result:
        print(printable(format_result(result)))
    code = print_failure(failure)
    if interrupted:
        return INTERRUPTED
    return command.exit_status(arguments, result) if result and not code else code
