"""`latencygui coldstart`."""

import argparse
from typing import Any

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.coldstart import present as words
from latencygui.probes.coldstart.spec import (
    DEFAULT_REMEDY_REPEATS,
    DEFAULT_REPEATS,
    REMEDIES,
    probe_options,
)
from latencygui.records.recording import Result
from latencygui.text.terminal import heading, wrapped
from latencygui.text.wording import duration

BAR_WIDTH = 30


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cold start").add_argument
    text = (
        f"processes per loader ({DEFAULT_REPEATS} usual, {DEFAULT_REMEDY_REPEATS} for each remedy)"
    )
    add("--repeats", type=int, metavar="N", help=text)
    text = f"all (the default), none, or some of: {', '.join(REMEDIES)}"
    add("--remedies", default="all", metavar="ID,ID", help=text)
    add("--remedy-repeats", type=int, metavar="N", help="another count for each remedy")


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    listed = [name.strip() for name in arguments.remedies.split(",")]
    remedies = {"all": list(REMEDIES), "none": []}.get(arguments.remedies, listed)
    return probe_options(arguments.repeats, remedies, arguments.remedy_repeats)


def _format(result: Result) -> str:
    data, lines = result.data, heading(result)
    summary = f"From launch to first result: {duration(data['total_ms'])}"
    lines += [_wrap(f"{summary}, over {words.processes(data)}. {words.headline(data)}"), ""]
    lines += [*_waterfall(data), "", "Slowest imports, in the untimed process"]
    for each in data["imports"][:6]:
        lines.append(f"  {each['name']:28} {duration(each['ms']):>9}  in {each['phase']}")
    lines += [*_remedies(data), "", *map(_wrap, data["notes"])]
    if best := next((each for each in data["remedies"] if each["id"] == data["best"]), None):
        lines += ["", _wrap(f"{words.title(best)}. {words.explain(best)}"), ""]
        lines.append(best["snippet"].rstrip())
    return "\n".join(lines)


def _waterfall(data: dict[str, Any]) -> list[str]:
    lines, start = [f"{'Phase':14} {'Mean':>9}  Fastest to slowest"], 0.0
    scale = BAR_WIDTH / data["total_ms"]
    for phase in data["phases"]:
        gap, start = round(start * scale), start + phase["ms"]
        bar = " " * gap + "#" * (round(start * scale) - gap)
        text = f"{words.spread(data, phase):20} |{bar:{BAR_WIDTH}}| {phase['note'] or ''}"
        lines.append(f"{phase['id']:14} {duration(phase['ms'] or None):>9}  {text}".rstrip())
    lines.append(f"{'sum':14} {duration(start):>9}")
    lines.append(f"{'from outside':14} {duration(data['total_ms']):>9}  {words.spread(data)}")
    lines.append(f"{'(second call)':14} {duration(data['second_call_ms']):>9}")
    return lines


def _remedies(data: dict[str, Any]) -> list[str]:
    rows = [list(words.REMEDY_TITLES)]
    reasons = []
    for each in data["remedies"]:
        rows.append([each["id"], *words.remedy_cells(each)[1:]])
        reasons += [_wrap(f"{each['id']}: {each['reason']}")] * bool(each["reason"])
    lines = ["", *(f"{a:14} {b:>21}  {c:>10}  {d:15} {e}" for a, b, c, d, e in rows), *reasons]
    by_reason: dict[str, list[str]] = {}
    for each in data["not_applicable"]:
        by_reason.setdefault(each["reason"], []).append(each["id"])
    unused = [_wrap(f"  {', '.join(names)}: {reason}") for reason, names in by_reason.items()]
    return lines * bool(data["remedies"]) + ["", "Not applicable", *unused] * bool(unused)


def _wrap(text: str) -> str:
    return "\n".join(wrapped(text))


COMMAND: ProbeCommand = ProbeCommand(
    _add_arguments,
    _options,
)
