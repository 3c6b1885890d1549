"""`latencygui report`."""

from __future__ import annotations

import argparse

from latencygui.analysis.report import report_recording
from latencygui.cli.output import check_outputs, print_result, write_files
from latencygui.storage.recording_file import load_recording


def report(arguments: argparse.Namespace) -> int:
    check_outputs(arguments, [arguments.recording])
    recording = load_recording(arguments.recording)
    reports = report_recording(recording)
    failure = write_files(arguments, recording, reports)
    return print_result(arguments.json, recording, reports, failure)
