"""`latencygui layers`: time and memory by layer."""

import argparse
from collections import defaultdict

from latencygui.cli.probe_command import ProbeCommand
from latencygui.probes.layers import present as layers
from latencygui.probes.layers.chrome_trace import write_chrome_trace
from latencygui.records.recording import Result
from latencygui.storage.atomic import typed_path
from latencygui.storage.file_kinds import TRACE
from latencygui.text.terminal import columns, heading, wrapped
from latencygui.text.wording import byte_size, count, duration

MOST_ROWS, MOST_FIRST_CALL_ROWS = 40, 5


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


def _format(result: Result) -> str:
    data, lines = result.data, heading(result)
    lines += [*wrapped(*data["notes"]), "", *_tree(data), ""]
    lines += wrapped(
        layers.totals_sentence(data),
        layers.sum_sentence(data),
        layers.profiler_sentence(data),
    )
    lines += ["", *wrapped(layers.first_call_sentence(data))]
    lines += columns(
        [
            [f"  {row['path']}", duration(row["first_ms"]), layers.paid_for(row["paid_ms"], 2)]
            for row in layers.first_call_rows(data)[:MOST_FIRST_CALL_ROWS]
        ],
        left=(0, 2),
    )
    lines += ["", *wrapped(layers.memory_sentence(data))]
    parts = layers.memory_parts(data)
    lines += columns([[f"  {p.name}", byte_size(p.value), p.meaning] for p in parts], (0, 2))
    return "\n".join(lines)


def _tree(data: layers.Data) -> list[str]:
    rows = layers.all_rows(data)
    depths, layer_count = layers.depths(rows), len(data["layers"])
    # A parent's total is never less than its child's, so the longest rows form a tree.
    longest = sorted(range(layer_count), key=lambda number: -rows[number]["total_ms"])[:MOST_ROWS]
    children = defaultdict(list)
    for number in [*sorted(longest), *range(layer_count, len(rows))]:
        children[rows[number]["parent"]].append(number)
    cells = [["Layer", "Type", "Calls", "Self", "Total", "Share", "Host", "Output", "FLOPs"]]
    waiting = children[None][::-1]
    while waiting:
        row = rows[number := waiting.pop()]
        waiting += children[number][::-1]
        cells.append(
            [
                ("  " * depths[number] + layers.short_name(rows, number))[:48],
                row["type"][:24],
                str(row["calls"] or ""),
                duration(row["self_ms"]),
                duration(row["total_ms"]),
                layers.percent(row["total_ms"], data),
                "" if row["host_ms"] is None else duration(row["host_ms"]),
                layers.shape(row),
                layers.amount(row["flops"]),
            ]
        )
    if data["clock"] == "host":
        cells = [line[:6] + line[7:] for line in cells]  # it would repeat the total
    lines = columns(cells, left=(0, 1))
    if hidden := layer_count - len(longest):
        lines.append(f"Not shown: {count(hidden, 'shorter layer')}. --csv and --json have all.")
    return lines


def _finish(arguments: argparse.Namespace, result: Result) -> None:
    if arguments.trace:
        write_chrome_trace(arguments.trace, result.data)


COMMAND: ProbeCommand = ProbeCommand(
    _add_arguments,
    lambda arguments: {"first_call": arguments.first_call},
    finish=_finish,
    outputs={"trace": TRACE},
)
