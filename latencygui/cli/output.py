"""What a command prints and writes when it ends, and its exit status."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latencygui.analysis.report import RunReport
from latencygui.cli.table import format_recording, printable
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.recording import Recording
from latencygui.storage.atomic import check_writable
from latencygui.storage.csv_export import write_iterations, write_runs
from latencygui.storage.json_export import document

BAD_INPUT, MODEL_FAILED, INTERRUPTED = 2, 3, 130
OUTPUTS = ("csv", "summary_csv", "html", "save", "trace", "diff")


def check_outputs(arguments: argparse.Namespace, sources: Sequence[str | Path | None]) -> None:
    """Refuse, before measuring, paths that cannot be written or that would destroy a source."""
    named = [*sources, vars(arguments).get("arch"), *vars(arguments).get("inputs", ())]
    taken = {file.resolve() for source in named if source for file in _files_in(str(source))}
    for path in filter(None, map(vars(arguments).get, OUTPUTS)):
        check_writable(path)
        if path.resolve() in taken:
            raise Failure("usage", f"{path} is named twice. Give each output a file of its own.")
        taken.add(path.resolve())


def _files_in(source: str) -> list[Path]:
    """Also the file of FILE.py:NAME, and of an input such as NAME=FILE.npy:DTYPE."""
    texts = [source, *re.findall(r"^(.+?\.py):", source, re.IGNORECASE)]
    with contextlib.suppress(Failure):
        texts.append(parse_input(source).path or source)
    return [Path(os.path.expanduser(text)) for text in texts]  # noqa: PTH111 - ~unknown raises


def write_files(
    arguments: argparse.Namespace, recording: Recording, reports: Sequence[RunReport]
) -> Failure | None:
    failure = None
    for path, write in ((arguments.csv, write_iterations), (arguments.summary_csv, write_runs)):
        if path and recording.sample_count:  # an empty table must not replace an older one
            try:
                write(path, recording, reports, arguments.decimal_comma)
            except Failure as error:
                failure = error
    return write_report(arguments, recording, reports) or failure


def write_report(
    arguments: argparse.Namespace, recording: Recording, reports: Sequence[RunReport]
) -> Failure | None:
    try:
        if arguments.html and not recording.is_empty:
            from latencygui.storage.html_report import write_html  # kept out of the window's start

            write_html(arguments.html, recording, reports)
    except Failure as failure:
        return failure
    return None


def to_json(values: dict[str, Any]) -> str:
    return json.dumps(values, indent=2, allow_nan=False)


def print_result(
    as_json: bool, recording: Recording, reports: Sequence[RunReport], failure: Failure | None
) -> int:
    if as_json:
        print(to_json(document(recording, list(reports), failure)))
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
