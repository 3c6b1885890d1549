"""Runs `latencygui run`."""

import argparse
import sys

from latencygui.cli.arguments import limits_of, request_of, settings_of
from latencygui.cli.driving import drive
from latencygui.cli.output import INTERRUPTED, check_outputs, print_result, write_files
from latencygui.engine.each_fit import measure_each_fit
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import HostFactory
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.records.source import parse_source
from latencygui.storage.recording_file import is_recording
from latencygui.text.terminal import printable


def run(arguments: argparse.Namespace, make_host: HostFactory) -> int:
    file = parse_source(arguments.model).file
    if file and is_recording(file):
        raise Failure("usage", f"{arguments.model} is a recording. Use latencygui report.")
    check_outputs(arguments, [file])
    engine = Engine(make_host, settings_of(arguments), limits_of(arguments), arguments.save)
    measure_each_fit(engine, request_of(arguments))
    interrupted = drive(engine, run_progress)
    status = engine.status
    write_failure = write_files(arguments, status.recording, status.reports)
    failure = status.failure or status.storage_failure or write_failure
    code = print_result(arguments.json, status.recording, status.reports, failure)
    for other in (status.storage_failure, write_failure):
        if other and other is not failure:
            print(f"latencygui: {printable(other.text)}", file=sys.stderr)
    return INTERRUPTED if interrupted else code


def run_progress(status: Status) -> str:
    if not status.reports or status.is_occupied:
        return f"{status.stage or 'Starting'}…"
    report = status.reports[-1]
    calls = report.summary.iterations
    if status.is_inspecting:
        return "Checking the model in a separate pass…"
    if not calls:
        return "Making the first call…"
    if status.phase == "stopping":
        return "Waiting for the last calls…"
    if status.silent_s and not report.summary.conditions.stopwatch_is_true:
        return f"Waiting for the device to finish {calls:,} calls…"
    return f"{calls:,} calls   stopwatch {report.stopwatch}   true cost {report.cost}"
