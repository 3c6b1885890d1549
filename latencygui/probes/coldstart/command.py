"""Defines the flags of `latencygui coldstart`."""

from argparse import ArgumentParser, Namespace

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.coldstart.result import ColdStart
from latencygui.probes.coldstart.spec import (
    DEFAULT_REMEDY_REPEATS,
    DEFAULT_REPEATS,
    REMEDIES,
    ColdStartOptions,
)


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("cold start").add_argument
    defaults = f"{DEFAULT_REPEATS} usual, {DEFAULT_REMEDY_REPEATS} for each remedy"
    add("--repeats", type=int, metavar="N", help=f"processes per loader ({defaults})")
    text = f"all (the default), none, or some of: {', '.join(REMEDIES)}"
    add("--remedies", default="all", metavar="ID,ID", help=text)
    add("--remedy-repeats", type=int, metavar="N", help="another count for each remedy")


def _options(arguments: Namespace) -> ColdStartOptions:
    listed = tuple(name.strip() for name in arguments.remedies.split(","))
    remedies = {"all": tuple(REMEDIES), "none": ()}.get(arguments.remedies, listed)
    repeats, remedy_repeats = DEFAULT_REPEATS, DEFAULT_REMEDY_REPEATS
    if arguments.repeats is not None:
        repeats = remedy_repeats = arguments.repeats
    if arguments.remedy_repeats is not None:
        remedy_repeats = arguments.remedy_repeats
    return ColdStartOptions(repeats, remedies, remedy_repeats)


COMMAND: ProbeCommand[ColdStart] = ProbeCommand(
    _add_arguments, _options, settings=("cudnn_benchmark", "threads", "grad", "generate")
)
