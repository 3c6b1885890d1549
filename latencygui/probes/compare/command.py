"""Defines the flags of `latencygui compare`."""

import argparse
import sys
from dataclasses import replace

from latencygui.cli.arguments import request_of, settings_of
from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.compare.plan_side import (
    KEYS,
    LOOP_KEYS,
    of_one_kind,
    plan_side,
    split_change,
)
from latencygui.probes.compare.present import budget_sentences
from latencygui.probes.compare.requests import other_new_tokens
from latencygui.probes.compare.result import CompareResult
from latencygui.probes.compare.scripts.loops import are_other_loops
from latencygui.probes.compare.scripts.wording import other_loops_text
from latencygui.probes.compare.spec import CompareSpec
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.records.settings import Limits
from latencygui.records.source import names_line, parse_source
from latencygui.text.terminal import printable

OVER_BUDGET = 1


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "others", nargs="*", metavar="MODEL", help="the other sides; any may be a FILE.latency"
    )
    add = parser.add_argument_group("compare").add_argument
    add(
        "--set",
        dest="changes",
        action="append",
        default=[],
        metavar="N:KEY=VALUE",
        help="a setting for side N alone, as in 2:dtype=float16; with one MODEL, every side is "
        f"that model. KEY is one of {', '.join(KEYS)}",
    )
    add(
        "--fail-slower",
        type=float,
        metavar="PERCENT",
        help="exit with 1 if a side is more than this much slower than the first",
    )
    add("--seconds", type=float, metavar="S", help="play rounds for this long (usually 1 to 10)")
    add("--take-turns", action="store_true", help="keep one model in memory at a time")
    add(
        "--details",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="add first call, busy time, memory and layers, which loads each side again in a "
        "fresh process. On by default.",
    )


def _changes(arguments: argparse.Namespace) -> list[tuple[int, str]]:
    found = []
    for text in arguments.changes:
        number, _, change = text.partition(":")
        if not (number.isdecimal() and len(number) < 3 and int(number)):
            raise Failure(
                "usage", f"--set {text} names no side. Start with its number: 2:dtype=float16."
            )
        found.append((int(number), change))
    return found


def _options(arguments: argparse.Namespace) -> CompareSpec:
    spec = CompareSpec(
        (), arguments.seconds, arguments.take_turns, arguments.details, arguments.fail_slower
    )
    Limits.for_command(None, arguments.seconds, arguments.timeout)
    changes, sources = _changes(arguments), [arguments.model, *arguments.others]
    highest = max((number for number, _ in changes), default=1)
    if not arguments.others:
        sources *= highest
    if len(sources) < 2:
        raise Failure(
            "usage", "A comparison needs two sides. Add a MODEL, or --set 2:dtype=float16."
        )
    if highest > len(sources):
        raise Failure("usage", f"--set names side {highest}, and there are only {len(sources)}.")
    # --arch and --weights are for the checkpoints among the sides, if there are any.
    checkpoints = [s for s in sources if parse_source(s).is_checkpoint]
    settings, sides = settings_of(arguments), []
    for number, source in enumerate(sources, 1):
        request = replace(request_of(arguments), source=source)
        if checkpoints and source not in checkpoints:
            request = replace(request, arch=None, weights=None)
        if not names_line(source):
            request = replace(request, script_arguments=())
        own = [change for side, change in changes if side == number]
        sides.append(plan_side(number, request, settings, own))
    spec = replace(spec, sides=of_one_kind(sides))
    if spec.fail_slower is not None:
        _refuse_other_loops(spec)
    return spec


def _refuse_other_loops(spec: CompareSpec) -> None:
    """Keeps a gate from passing or failing on passes that are not the same work."""
    named = [replace(s.recorded, name=s.request.source) for s in spec.sides if s.recorded]
    for side in named[1:]:
        if named[0].script and side.script and are_other_loops(named[0].script, side.script):
            raise Failure("usage", f"The gate cannot decide. {other_loops_text(named[0], side)}")


def _sources(arguments: argparse.Namespace) -> list[str]:
    pairs = (split_change(change) for _, change in _changes(arguments))
    file_keys = ("arch", "input", "arg", "prompt-file")
    return [*arguments.others, *(value for key, value in pairs if key in file_keys)]


def _refuse_other_requests(arguments: argparse.Namespace, result: Result[CompareResult]) -> None:
    """Keeps a gate from passing or failing because a recording made other tokens."""
    first, *others = result.data.sides
    for side in others if arguments.fail_slower is not None else ():
        if (first.recording or side.recording) and (text := other_new_tokens(first, side)):
            cure = "Give both the same --generate."
            raise Failure("usage", f"The gate cannot decide. {text} {cure}")


def _exit_status(arguments: argparse.Namespace, result: Result[CompareResult]) -> int:
    if arguments.fail_slower is None:
        return 0
    for sentence in budget_sentences(result.data, arguments.fail_slower):
        print(f"latencygui: {printable(sentence)}", file=sys.stderr)
    return OVER_BUDGET if result.data.over_budget(arguments.fail_slower) else 0


COMMAND: ProbeCommand[CompareResult] = ProbeCommand(
    add_arguments=_add_arguments,
    options=_options,
    settings=(*LOOP_KEYS, "speedups", "generate"),
    sources=_sources,
    finish=_refuse_other_requests,
    exit_status=_exit_status,
    takes_several_models=True,
)
