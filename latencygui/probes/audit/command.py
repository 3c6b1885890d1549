"""Defines the flags of `latencygui audit`."""

import argparse
from pathlib import Path

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.audit.diff_file import DIFF, write_diff
from latencygui.probes.audit.result import Audit
from latencygui.records.recording import Result
from latencygui.records.script import Script, checked_script


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--diff",
        type=lambda text: Path(text).expanduser(),
        metavar="FILE",
        help="write the corrected lines, for patch -p1",
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python script; naming it runs it")
    parser.add_argument(
        "script_arguments",
        nargs=argparse.REMAINDER,
        metavar="ARGS",
        help="all that follows SCRIPT is its own, so our options come first",
    ).required = False


def _options(arguments: argparse.Namespace) -> Script:
    return checked_script(arguments.script, arguments.script_arguments, in_its_folder=False)


def _write_diff(arguments: argparse.Namespace, result: Result[Audit]) -> None:
    if arguments.diff:
        write_diff(arguments.diff, result.data.diff)


COMMAND: ProbeCommand[Audit] = ProbeCommand(
    _add_arguments,
    _options,
    sources=lambda arguments: [arguments.script, *arguments.script_arguments],
    outputs={"diff": DIFF},
    finish=_write_diff,
)
