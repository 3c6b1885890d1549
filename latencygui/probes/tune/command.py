"""Defines the flags of `latencygui tune`."""

import argparse
from dataclasses import replace

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.tune.result import TuneResult
from latencygui.probes.tune.spec import TuneSpec


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tune").add_argument
    text = f"the largest error in a part of the output, as a share of it ({TuneSpec.tolerance:g})"
    text += "; with --generate, in standard deviations of the logits (set by the precision)"
    add("--tolerance", type=float, metavar="X", help=text)
    text = f"for the search, once the model is loaded ({TuneSpec.budget_s:g})"
    add("--budget", type=float, default=TuneSpec.budget_s, metavar="SECONDS", help=text)
    text = "try torch.compile too. On by default."
    add("--compile", action=argparse.BooleanOptionalAction, default=True, help=text)


def _options(arguments: argparse.Namespace) -> TuneSpec:
    spec = TuneSpec(budget_s=arguments.budget, may_compile=arguments.compile)
    if arguments.generate:
        return replace(spec, logit_tolerance=arguments.tolerance)
    return spec if arguments.tolerance is None else replace(spec, tolerance=arguments.tolerance)


COMMAND: ProbeCommand[TuneResult] = ProbeCommand(
    _add_arguments,
    _options,
    settings=("cudnn_benchmark", "threads", "grad", "feedback", "generate"),
)
