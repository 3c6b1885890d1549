"""`latencygui tune`."""

import argparse
from typing import Any

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.tune import present as words
from latencygui.probes.tune.spec import DEFAULT_BUDGET_S, DEFAULT_TOLERANCE, probe_options
from latencygui.records.recording import Result
from latencygui.text.terminal import columns, heading, wrapped


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tune").add_argument
    text = f"the largest error in a part of the output, as a share of it ({DEFAULT_TOLERANCE:g})"
    add("--tolerance", type=float, default=DEFAULT_TOLERANCE, metavar="X", help=text)
    text = f"for the search, once the model is loaded ({DEFAULT_BUDGET_S:g})"
    add("--budget", type=float, default=DEFAULT_BUDGET_S, metavar="SECONDS", help=text)
    text = "try torch.compile too. On by default."
    add("--compile", action=argparse.BooleanOptionalAction, default=True, help=text)


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return probe_options(arguments.tolerance, arguments.budget, arguments.compile)


def _format(result: Result) -> str:
    data = result.data
    candidates = words.ranked(data)
    rows = [[each["id"], *words.cells(data, each)[1:]] for each in candidates]
    cells = [list(words.TITLES), words.original_cells(data), *rows]
    # The names are long, so they go last.
    lines = [*heading(result), "", *columns([[*row[1:], row[0]] for row in cells], left=(7, 8)), ""]
    lines += wrapped(*(f"{each['id']}: {each['reason']}" for each in candidates if each["reason"]))
    figure, sentence = words.headline(data)
    answer = f"{figure} {sentence}" if data["best"] or data["leader"] else f"{figure}. {sentence}"
    lines += [*wrapped(*words.notes(result)), "", *wrapped(answer.removeprefix("–. "))]
    if best := words.candidate(data, data["best"]):
        lines += ["", "# With your model on its device and in eval mode, before its first call:"]
        lines.append(best["code"].rstrip())
    return "\n".join(lines)


COMMAND: ProbeCommand = ProbeCommand(
    _add_arguments,
    _options,
    settings=("cudnn_benchmark", "threads", "grad", "feedback"),
)
