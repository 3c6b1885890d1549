"""`latencygui report`."""

from __future__ import annotations

import argparse

from latencygui.analysis.report import report_recording
from latencygui.cli.output import check_outputs, print_result, write_files
from latencygui.cli.probe_commands import PROBE_COMMANDS, probe_command
from latencygui.cli.table import printable
from latencygui.storage.recording_file import load_recording


def report(arguments: argparse.Namespace) -> int:
    check_outputs(arguments, [arguments.recording])
    recording = load_recording(arguments.recording)
    reports = report_recording(recording)
    failure = write_files(arguments, recording, reports)
    code = print_result(arguments.json, recording, reports, failure)
    for result in recording.results:
        if not arguments.json and result.kind in PROBE_COMMANDS:
            print(f"\n{printable(probe_command(result.kind).format(result))}")
    return code
