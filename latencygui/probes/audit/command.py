"""`latencygui audit`."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.audit import present as audit
from latencygui.probes.audit.diff_file import write_diff
from latencygui.records.recording import Result
from latencygui.storage.file_kinds import DIFF
from latencygui.text.wording import count, duration

WIDTH = 96
OUTPUT_LINES = 20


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


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return audit.audit_options(arguments.script, arguments.script_arguments)


def _finish(arguments: argparse.Namespace, result: Result) -> None:
    if arguments.diff:
        write_diff(arguments.diff, result)


def _format(result: Result) -> str:
    data, blocks = result.data, []
    if output := data["output"].rstrip().splitlines():
        title = "The script's output" + (" ended with" if len(output) > OUTPUT_LINES else "")
        blocks.append("\n".join([f"{title}:", *(f"  {line}" for line in output[-OUTPUT_LINES:])]))
    blocks.append(audit.summary(result))
    blocks += [_format_timer(timer, bool(data["devices"])) for timer in data["timers"]]
    blocks += [textwrap.fill(note, WIDTH) for note in audit.notes(result)]
    if data["diff"]:
        blocks.append(f"Corrected lines. Write them with --diff FILE. {audit.how_to_apply(result)}")
        blocks.append(data["diff"].rstrip("\n"))
    return "\n\n".join(blocks).replace("\r", "").expandtabs(4)


def _format_timer(timer: audit.Timer, used_gpu: bool) -> str:
    figures = f"reads {audit.stopwatch(timer)}, true cost {duration(timer['true_ms'])}"
    basis = "once" if timer["count"] == 1 else count(timer["count"], "reading")
    lines = [
        f"{figures} ({basis})",
        *textwrap.wrap(audit.explanation(timer, used_gpu), WIDTH),
        *(f"{'>' if is_clock else ' '}{text}" for text, is_clock in audit.source_lines(timer)),
    ]
    title = f"{audit.location(timer)}: {audit.VERDICTS[timer['verdict']].upper()}"
    return "\n  ".join([title, *lines])


COMMAND: ProbeCommand = ProbeCommand(
    _add_arguments,
    _options,
    sources=lambda arguments: [arguments.script, *arguments.script_arguments],
    outputs={"diff": DIFF},
    finish=_finish,
)
