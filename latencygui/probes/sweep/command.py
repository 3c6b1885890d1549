"""Defines the flags of `latencygui sweep`."""

import argparse

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.sweep.result import SweepResult
from latencygui.probes.sweep.spec import DEFAULT_SECONDS, VARIABLES, SweepSpec, parse_spec
from latencygui.records.errors import Failure


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sweep").add_argument
    text = f"one of {', '.join(VARIABLES)}, with its values; a name alone takes the usual ones"
    add("--over", required=True, action="append", metavar="NAME=V,V,...", help=text)
    add("--budget-ms", type=float, metavar="MS", help="find the best value within this latency")
    text = "the main input's axes that batch or size sets, from 0 (default: inferred)"
    add("--axes", default="", metavar="N,N", help=text)
    text = f"time for the rounds, of which there are 6 to 40 ({DEFAULT_SECONDS:g})"
    add("--seconds", type=float, default=DEFAULT_SECONDS, metavar="S", help=text)


def _read_spec(arguments: argparse.Namespace) -> SweepSpec:
    if len(arguments.over) > 1:
        raise Failure("usage", "A sweep goes over one thing at a time. Give --over once.")
    name, has_values, values = arguments.over[0].partition("=")
    name = name.strip().replace("_", "-")
    if (variable := VARIABLES.get(name)) and not has_values:
        values = variable.usual
    spec = parse_spec(name, values, arguments.budget_ms, arguments.axes, arguments.seconds)
    setting = VARIABLES[name].setting
    fixing = {name: setting} if setting else {}
    if name == "generate":
        fixing, arguments.generate = {}, spec.values[0]  # A prompt then needs no --generate.
    elif name == "prompt-tokens":
        fixing |= {"prompt": "prompt", "prompt-file": "prompt_file", "input": "inputs"}
    for flag, key in fixing.items():
        if getattr(arguments, key):
            raise Failure("usage", f"--{flag} fixes what --over {name} varies. Drop --{flag}.")
    return spec


COMMAND: ProbeCommand[SweepResult] = ProbeCommand(
    _add_arguments,
    _read_spec,
    settings=("cudnn_benchmark", "threads", "grad", "feedback", "idle_ms", "speedups", "generate"),
)
