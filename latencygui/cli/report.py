"""Runs `latencygui report`."""

import argparse

from latencygui.cli.output import OUTPUTS, check_outputs, print_failure, print_result, write_files
from latencygui.export.markdown_summary import format_markdown
from latencygui.findings.run_report import report_recording
from latencygui.probes.presenter import result_text
from latencygui.records.errors import Failure
from latencygui.storage.recording_file import checked_reports, load_recording
from latencygui.text.terminal import printable


def report(arguments: argparse.Namespace) -> int:
    check_outputs(arguments, [arguments.recording])
    recording = load_recording(arguments.recording)
    reports = checked_reports(lambda: report_recording(recording), arguments.recording)
    if recording.is_empty and any(vars(arguments).get(flag) for flag in OUTPUTS):
        raise Failure("usage", f"{arguments.recording} holds no measurement to write. Record one.")
    failure = write_files(arguments, recording, reports)
    if arguments.markdown and not arguments.json:
        print(printable(format_markdown(recording, reports)), end="")
        return print_failure(failure)
    code = print_result(arguments.json, recording, reports, failure)
    if not arguments.json:
        for result in recording.results:
            print(f"\n{printable(result_text(result))}")
    return code
