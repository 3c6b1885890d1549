"""Defines the flags of `latencygui tune`."""

import argparse
from dataclasses import replace

from latencygui.cli.output import named_files
from latencygui.cli.probe_command import ProbeCommand
from latencygui.engine.received_files import ReceivedFiles
from latencygui.probes.tune.out_folder import check_folder, write_folder
from latencygui.probes.tune.result import TuneResult
from latencygui.probes.tune.spec import TuneSpec
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.storage.atomic import typed_path


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tune").add_argument
    text = f"the largest error in a part of the output, as a share of it ({TuneSpec.tolerance:g})"
    text += "; with --generate, in standard deviations of the logits (set by the precision)"
    add("--tolerance", type=float, metavar="X", help=text)
    text = f"for the search, once the model is loaded ({TuneSpec.budget_s:g})"
    add("--budget", type=float, default=TuneSpec.budget_s, metavar="SECONDS", help=text)
    text = "try torch.compile and AOTInductor too. On by default."
    add("--compile", action=argparse.BooleanOptionalAction, default=True, help=text)
    text = "write the winner's code, and the files that it needs, into this folder"
    add("--out", metavar="DIR", help=text)


def _options(arguments: argparse.Namespace) -> TuneSpec:
    if sends_files := arguments.out is not None:
        if not arguments.out.strip():
            raise Failure("usage", "--out is empty. Name a folder, as in --out faster.")
        check_folder(typed_path(arguments.out), named_files(arguments, [arguments.model]))
    spec = TuneSpec(
        budget_s=arguments.budget, may_compile=arguments.compile, sends_files=sends_files
    )
    if arguments.generate:
        return replace(spec, logit_tolerance=arguments.tolerance)
    return spec if arguments.tolerance is None else replace(spec, tolerance=arguments.tolerance)


def _write_out(
    arguments: argparse.Namespace, result: Result[TuneResult], files: ReceivedFiles | None
) -> str:
    if arguments.out is None:
        return ""
    if result.data.best and result.outcome == "finished":
        return write_folder(typed_path(arguments.out), result.data, files, result.environment)
    cause = "there is no winner" if result.outcome == "finished" else "the search did not finish"
    return f"Nothing was written to {arguments.out}, since {cause}."


COMMAND: ProbeCommand[TuneResult] = ProbeCommand(
    _add_arguments,
    _options,
    settings=("cudnn_benchmark", "threads", "grad", "feedback", "generate"),
    keep_files=_write_out,
)
