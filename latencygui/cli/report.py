"""`latencygui report`."""

from __future__ import annotations

import argparse
import contextlib

from latencygui.analysis.outline.results import MALFORMED, UNREADABLE
from latencygui.analysis.report import report_recording
from latencygui.cli.output import check_outputs, print_failure, print_result, write_files
from latencygui.cli.probe_commands import PROBE_COMMANDS, format_result
from latencygui.cli.table import printable
from latencygui.engine.keeper import vetted
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.storage import markdown_summary
from latencygui.storage.recording_file import load_recording


def report(arguments: argparse.Namespace) -> int:
    check_outputs(arguments, [arguments.recording])
    recording = load_recording(arguments.recording)
    reports = vetted(lambda: report_recording(recording), arguments.recording)
    if recording.is_empty and (arguments.csv or arguments.summary_csv or arguments.html):
        raise Failure("usage", f"{arguments.recording} holds no measurement to write. Record one.")
    failure = write_files(arguments, recording, reports)
    if arguments.markdown and not arguments.json:
        print(printable(markdown_summary.summary(recording, reports)), end="")
        return print_failure(failure)
    code = print_result(arguments.json, recording, reports, failure)
    for result in [] if arguments.json else recording.results:
        print(f"\n{printable(_format(result))}")
    return code


def _format(result: Result) -> str:
    if result.kind in PROBE_COMMANDS:
        with contextlib.suppress(*MALFORMED):
            return format_result(result)
    return f"{result.kind}: {UNREADABLE}"
