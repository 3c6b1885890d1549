"""Defines the flags of `latencygui layers`."""

import argparse

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.layers.chrome_trace import TRACE, write_chrome_trace
from latencygui.probes.layers.result import LayersResult
from latencygui.probes.layers.spec import LayersSpec
from latencygui.records.recording import Result
from latencygui.storage.atomic import typed_path


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("layers").add_argument
    add(
        "--trace",
        type=typed_path,
        metavar="FILE",
        help="write the profiled call as a Chrome trace, which Perfetto opens",
    )
    add(
        "--first-call",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="trace the first call too, which loads the model a second time. On by default.",
    )


def _write_trace(arguments: argparse.Namespace, result: Result[LayersResult]) -> None:
    if arguments.trace:
        write_chrome_trace(arguments.trace, result.data)


COMMAND: ProbeCommand[LayersResult] = ProbeCommand(
    _add_arguments,
    lambda arguments: LayersSpec(arguments.first_call),
    settings=("cudnn_benchmark", "threads", "grad", "generate"),
    finish=_write_trace,
    outputs={"trace": TRACE},
)
