"""Prints and writes a command's result when it ends, and chooses its exit status."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from latencygui.export.csv_files import write_iterations, write_results, write_runs, write_spans
from latencygui.export.json_document import document
from latencygui.export.run_table import format_recording
from latencygui.findings.run_report import RunReport
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.plain import Json
from latencygui.records.recording import Recording
from latencygui.records.source import parse_source
from latencygui.storage.atomic import check_writable, typed_path
from latencygui.storage.file_kinds import CSV, HTML, RECORDING, FileKind
from latencygui.text.terminal import printable

BAD_INPUT, MODEL_FAILED, INTERRUPTED = 2, 3, 130
OUTPUTS = {"csv": CSV, "summary_csv": CSV, "spans_csv": CSV, "html": HTML, "save": RECORDING}


def check_outputs(
    arguments: argparse.Namespace,
    sources: Sequence[str | Path | None],
    outputs: Mapping[str, FileKind] = OUTPUTS,
) -> None:
    """Refuses, before measuring, paths that cannot be written or would destroy a file."""
    taken = set(map(os.path.realpath, named_files(arguments, sources)))
    for flag, kind in outputs.items():
        if not (path := vars(arguments).get(flag)):
            continue
        if os.path.realpath(path) in taken:
            raise Failure("usage", f"{path} is named twice. Give each output a file of its own.")
        check_writable(path, kind)
        taken.add(os.path.realpath(path))


def named_files(arguments: argparse.Namespace, sources: Sequence[str | Path | None]) -> list[Path]:
    """Lists what the command may read."""
    named = [*sources, vars(arguments).get("arch"), *vars(arguments).get("inputs", ())]
    named += [*vars(arguments).get("script_arguments", ()), vars(arguments).get("prompt_file")]
    return [file for each in named if each for file in _files_in(str(each))]


def _files_in(source: str) -> list[Path]:
    """Finds the file of a MODEL, or of an input such as NAME=FILE.npy:DTYPE."""
    texts = [source, parse_source(source).path]
    with contextlib.suppress(Failure):
        texts.append(parse_input(source).path or "")
    return [typed_path(text) for text in texts if text]


def write_files(
    arguments: argparse.Namespace, recording: Recording, reports: Sequence[RunReport]
) -> Failure | None:
    """Writes each table or page that was asked for, even if another fails."""
    failure = None
    for flag in ("csv", "summary_csv", "spans_csv", "html"):
        # An empty table must not replace an older one.
        if (path := vars(arguments).get(flag)) and not recording.is_empty:
            try:
                _write_file(flag, path, recording, reports, arguments.decimal_comma)
            except Failure as error:
                failure = error
    return failure


def _write_file(
    flag: str, path: Path, recording: Recording, reports: Sequence[RunReport], decimal_comma: bool
) -> None:
    if flag == "html":
        from latencygui.export.html_report import write_html  # It would slow the window's start.

        write_html(path, recording, reports)
    elif flag == "spans_csv":
        if not any(len(run.spans) for run in recording.runs):
            text = f"{path} was not written: the recording has no tokens, and no script's passes."
            raise Failure("usage", text)
        write_spans(path, recording, decimal_comma)
    elif recording.sample_count:
        (write_iterations if flag == "csv" else write_runs)(path, recording, reports, decimal_comma)
    elif flag == "csv":
        write_results(path, recording.results, decimal_comma)
    else:
        text = f"{path} was not written: the recording has results and no run. Use --csv."
        raise Failure("usage", text)


def print_json(values: Json) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def print_result(
    as_json: bool, recording: Recording, reports: Sequence[RunReport], failure: Failure | None
) -> int:
    if as_json:
        print_json(document(recording, list(reports), failure))
    elif reports:
        print(format_recording(recording, reports))
    return print_failure(failure)


def print_failure(failure: Failure | None) -> int:
    if failure is None:
        return 0
    if failure.detail and not failure.is_bad_input:
        print(printable(failure.detail.rstrip()), file=sys.stderr)
    print(f"latencygui: {printable(failure.text)}", file=sys.stderr)
    return BAD_INPUT if failure.is_bad_input else MODEL_FAILED
