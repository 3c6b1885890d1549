"""`latencygui compare`: models, or settings, against the first."""

import argparse
import dataclasses
import math
import sys
from typing import Any

from latencygui.cli.arguments import request_of, settings_of
from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.compare import present as compare
from latencygui.probes.compare.layer_difference import difference
from latencygui.probes.compare.spec import KEYS, LOOP_KEYS, plan_side, split_change
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.records.settings import Limits
from latencygui.records.source import parse_source
from latencygui.text.terminal import columns, printable, wrapped
from latencygui.text.wording import count

MOST_LAYERS = 8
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


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    percent = arguments.fail_slower
    if percent is not None and not (math.isfinite(percent) and percent >= 0):
        raise Failure("usage", f"--fail-slower must be a percentage from 0, not {percent:g}.")
    Limits.for_command(None, arguments.seconds, arguments.timeout)
    changes, sources = _changes(arguments), [arguments.model, *arguments.others]
    highest = max((number for number, _ in changes), default=1)
    sources *= 1 if arguments.others else highest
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
        request = dataclasses.replace(request_of(arguments), source=source)
        if checkpoints and source not in checkpoints:
            request = dataclasses.replace(request, arch=None, weights=None)
        own = [change for side, change in changes if side == number]
        sides.append(plan_side(number, request, settings, own))
    return {"sides": sides} | {
        key: getattr(arguments, key) for key in ("seconds", "take_turns", "details", "fail_slower")
    }


def _sources(arguments: argparse.Namespace) -> list[str]:
    pairs = (split_change(change) for _, change in _changes(arguments))
    return [*arguments.others, *(value for key, value in pairs if key in ("arch", "input"))]


def _format(result: Result) -> str:
    data, sides = result.data, compare.sides_of(result.data)
    lines = wrapped(*(compare.verdict_sentence(data, index) for index in range(len(sides) - 1)))
    lines += ["", *columns(compare.side_by_side(data), (0,)), "", *wrapped(*compare.notes(data))]
    if not any(side.profile or side.first_call_ms for side in sides if not side.recording):
        return "\n".join(lines)
    for side, comparison in zip(sides[1:], data["comparisons"], strict=True):
        sentence, rows = difference(sides[0], side, comparison["verdict"])
        lines += ["", *wrapped(sentence)]
        if rows:
            header = ["", sides[0].name, side.name, "Change"]
            lines += columns([header, *(row.cells for row in rows[:MOST_LAYERS])], (0,))
        if hidden := len(rows[MOST_LAYERS:]):
            lines.append(f"Not shown: {count(hidden, 'smaller change')}. --csv has all.")
    return "\n".join(lines)


def _exit_status(arguments: argparse.Namespace, result: Result) -> int:
    if arguments.fail_slower is None:
        return 0
    for sentence in compare.budget_sentences(result.data, arguments.fail_slower):
        print(f"latencygui: {printable(sentence)}", file=sys.stderr)
    return OVER_BUDGET if compare.over_budget(result.data, arguments.fail_slower) else 0


COMMAND: ProbeCommand = ProbeCommand(
    add_arguments=_add_arguments,
    options=_options,
    settings=(*LOOP_KEYS, "speedups"),
    sources=_sources,
    exit_status=_exit_status,
    takes_several_models=True,
)
