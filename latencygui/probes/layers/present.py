"""Words a result of Layers for the terminal, the tab, the CSV and the report."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from latencygui.probes.layers import phases
from latencygui.probes.layers.result import (
    FirstCallLayer,
    KernelTotal,
    Layer,
    LayersResult,
    ProfiledCall,
    ProfilerTable,
)
from latencygui.probes.presenter import Presenter, Rows
from latencygui.records.plain import Json, from_plain
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.terminal import columns, heading, wrapped
from latencygui.text.wording import byte_size, count, describe_inputs, duration, significant, times

MOST_TERMINAL_ROWS, MOST_FIRST_CALL_ROWS, MOST_REPORT_BARS = 40, 5, 15
MOST_PHASE_ROWS = 10
NO_MEMORY = "Memory is measured only in torch."
_ROW_NOUNS = {"module": "Layers", "operator": "Operators", "node": "Nodes"}
CAUSES = {
    "loading": "loading kernels",
    "autotuning": "cuDNN autotuning",
    "allocation": "allocating memory",
    "operators": "library set-up",
    "python": "Python code",
    "profiler": "the profiler itself",
}


@dataclass(frozen=True)
class Row(Layer):
    """Holds one line of the tree: a layer, or time that belongs to none."""

    kind: str  # layer, unattributed or idle
    name: str  # the path, less what its parent's already says
    depth: int
    share: float  # its total, of the whole call


class Part(NamedTuple):
    name: str
    value: float | None
    meaning: str


def tree_rows(call: ProfiledCall) -> list[Row]:
    """Returns the layers, then the rest of the call, so that `self_ms` sums to the total."""

    def rest(path: str, ms: float, kernels: tuple[KernelTotal, ...] = ()) -> Layer:
        return Layer(path=path, type="", self_ms=ms, total_ms=ms, kernels=kernels)

    parts = [("layer", layer) for layer in call.layers]
    unattributed = rest("(unattributed)", call.unattributed_ms, call.unattributed_kernels)
    parts.append(("unattributed", unattributed))
    if call.on_gpu:
        parts.append(("idle", rest("(device idle)", call.idle_ms)))
    rows: list[Row] = []
    for kind, layer in parts:
        name, depth = layer.path, 0
        if layer.parent is not None:
            parent = rows[layer.parent]
            depth = parent.depth + 1
            if name.startswith((f"{parent.path}.", f"{parent.path}/")):
                name = name[len(parent.path) + 1 :]
        rows.append(Row(kind, name, depth, layer.total_ms / call.total_ms, **vars(layer)))
    return rows


def amount_text(number: float | None) -> str:
    if not number:
        return ""
    for power, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= power:
            return f"{significant(number / power)} {unit}"
    return str(number)


def shape_text(layer: Layer) -> str:
    if layer.output_shape is None:
        return ""
    return "x".join(map(str, layer.output_shape)) or "scalar"


def headline(call: ProfiledCall) -> str:
    """Says where most of the profiled call's time goes."""
    slowest = max(call.layers, key=lambda layer: layer.self_ms, default=None)
    if slowest is None or not slowest.self_ms:
        return f"No layer accounts for the profiled call's {duration(call.total_ms)}."
    name = f"{slowest.path} ({slowest.type})" if call.by != "operator" else slowest.path
    if any(
        layer.parent is not None and call.layers[layer.parent] is slowest for layer in call.layers
    ):
        name += " itself"
    took = duration(slowest.self_ms)
    if call.idle_ms > call.total_ms / 2:
        idle = f"The GPU stands idle for {call.idle_ms / call.total_ms:.0%} of the profiled call"
        return f"{idle}, and {name} gives it the most work: {took}."
    share = slowest.self_ms / call.total_ms
    return f"The slowest is {name}: {took}, or {share:.0%} of the profiled call."


def sum_sentence(call: ProfiledCall) -> str:
    layers_ms = sum(layer.self_ms for layer in call.layers)
    parts_ms = layers_ms + call.unattributed_ms + call.idle_ms
    idle = f" + device idle {duration(call.idle_ms)}" if call.on_gpu else ""
    text = (
        f"{_ROW_NOUNS[call.by]} {duration(layers_ms)} + "
        f"unattributed {duration(call.unattributed_ms)}{idle} = {duration(parts_ms)}."
    )
    if abs(parts_ms - call.total_ms) > 0.01 * call.total_ms:
        text += " That misses the total: the device's clock and the host's disagree in this trace."
    return text


def shortened_sentence(data: LayersResult) -> str:
    if not (data.shortened and data.generation):
        return ""
    return (
        f"A request of {count(data.generation.new_tokens, 'new token')} takes "
        f"{duration(data.latency_ms)}. The profiled call was ended after {data.shortened.tokens}, "
        f"which take {duration(data.shortened.latency_ms)}. Memory is the whole request's."
    )


def totals_sentence(data: LayersResult) -> str:
    return (
        f"Profiled call {duration(data.total_ms)}; "
        f"without the profiler {duration(data.unprofiled_ms)}. {overhead_sentence(data)}"
    )


def overhead_sentence(data: LayersResult) -> str:
    extra_ms = data.total_ms - data.unprofiled_ms
    share = extra_ms / data.unprofiled_ms
    if data.head_start_ms:
        return (
            f"The profiler slowed a call to {duration(data.profiled_median_ms)}, so the host "
            f"got a head start of {duration(data.head_start_ms)}, which is not counted."
        )
    if abs(share) < 0.05:
        usual = "its time" if data.shortened else "the latency"
        return f"This call is within 5% of {usual} without the profiler."
    if share < 0:
        return f"This call was {-share:.0%} quicker than the median: the model's time varies."
    cause = "the profiler slows the host" if data.on_gpu else "overhead, or noise"
    return f"Under the profiler it took {duration(extra_ms)} ({share:.0%}) longer: {cause}."


def choice_sentence(call: ProfiledCall) -> str:
    """Says which of the profiled calls is the one shown."""
    if call.head_start_ms:
        return "With a head start for the host."
    calls = count(call.profiled_calls, "profiled call")
    return f"The quickest of {calls} (median {duration(call.profiled_median_ms)})."


def naive_total(sums: ProfilerTable) -> tuple[str, float]:
    """Returns the name and the sum of the column of torch's table that people add up."""
    if sums.cuda_total_ms is None:
        return "CPU total", sums.cpu_total_ms
    return "CUDA total", sums.cuda_total_ms


def profiler_sums(data: LayersResult) -> list[Part]:
    if (sums := data.profiler_table) is None:
        return []
    waits = " It includes waiting for the device." if data.on_gpu else ""
    nested_operators = "Operators call operators, and each row includes those that it called."
    no_python = f"Leaves out the Python code between operators.{waits}"
    nested_kernels = "A kernel counts in its own row, and again in every operator above it."
    kernels_twice = "A kernel counts in its own row and in its operator's. Idle time is in neither."
    return [
        Part("CPU total", sums.cpu_total_ms, nested_operators),
        Part("Self CPU", sums.self_cpu_ms, no_python),
        Part("CUDA total", sums.cuda_total_ms, nested_kernels),
        Part("Self CUDA", sums.self_cuda_ms, kernels_twice),
    ]


def profiler_sentence(data: LayersResult) -> str:
    if data.profiler_table is None:
        return ""
    name, sum_ms = naive_total(data.profiler_table)
    text = (
        f"The “{name}” column of torch's own table sums to {duration(sum_ms)}, "
        f"for a call that took {duration(data.profiler_table.call_ms)}."
    )
    if data.on_gpu and data.busy_ms > 0:
        text += (
            f" That is {times(sum_ms / data.busy_ms)} the {duration(data.busy_ms)} for which "
            "kernels run. Host and device work at the same time, so their columns cannot be added "
            "either."
        )
    return text


def memory_parts(data: LayersResult) -> list[Part]:
    """Returns the uses of memory, which sum to `needed_bytes`."""
    if (memory := data.memory) is None:
        return []
    activations = "The most that a call adds at once."
    if memory.peak_layer:
        activations += f" The peak is in {memory.peak_layer}."
    parts = [
        Part("Weights", memory.weights_bytes, "Parameters and buffers; a tied one counts once."),
        Part("Input", memory.input_bytes, "The tensors passed in."),
        Part("Activations and workspace", memory.activations_bytes, activations),
    ]
    if not data.on_gpu:
        rest = "The rest of the process, loading included."
        return [*parts, Part("Python and libraries", memory.context_bytes, rest)]
    kept = "Libraries' workspaces, and what the model caches."
    first_call = "What it took beyond later calls, as for autotuning."
    reserve = "Taken from the device by torch, but not in use."
    context = "The driver's and libraries' own; torch does not count it."
    return [
        *parts,
        Part("Kept between calls", memory.kept_bytes, kept),
        Part("First call only", memory.first_call_bytes, first_call),
        Part("Allocator reserve", memory.reserve_bytes, reserve),
        Part("CUDA context", memory.context_bytes, context),
    ]


def memory_sentence(data: LayersResult) -> str:
    if (memory := data.memory) is None:
        return NO_MEMORY
    text = f"You need {byte_size(memory.needed_bytes)} of {'GPU memory' if data.on_gpu else 'RAM'}"
    if memory.context_bytes is None:
        rest = "the CUDA context" if data.on_gpu else "Python and its libraries"
        text += f", plus {rest}, which could not be measured here"
    reported = ", which is what max_memory_allocated() reports" if data.on_gpu else ""
    return f"{text}. Tensors take {byte_size(memory.peak_bytes)} at their peak{reported}."


def causes_text(paid_ms: Mapping[str, float], most: int = 3) -> str:
    """Lists the causes that matter, largest first."""
    floor_ms = max(0.05 * sum(paid_ms.values()), 0.01)
    causes = sorted(paid_ms.items(), key=lambda item: -item[1])[:most]
    return ", ".join(f"{CAUSES[key]} {duration(ms)}" for key, ms in causes if ms >= floor_ms)


def first_call_sentence(data: LayersResult) -> str:
    text = (
        f"The first call took {duration(data.first_call_ms)}, "
        f"and later ones {duration(data.latency_ms)}."
    )
    if data.first_call:
        paid_ms: Counter[str] = Counter()
        for layer in data.first_call.layers:
            paid_ms.update(layer.paid_ms)
        part = f"its first {data.shortened.tokens} tokens" if data.shortened else "it"
        text += f" Traced in a fresh process, {part} took {duration(data.first_call.total_ms)}"
        causes = causes_text(paid_ms, len(CAUSES))
        text += f" and paid for {causes}." if causes else "."
    return text


def first_call_rows(data: LayersResult) -> list[FirstCallLayer]:
    """Returns the first call's layers, with those that paid most first."""
    layers = data.first_call.layers if data.first_call else ()
    return sorted(layers, key=lambda layer: -layer.extra_ms)


def _terminal(result: Result[LayersResult]) -> str:
    data, lines = result.data, heading(result)
    lines += [*wrapped(shortened_sentence(data), *data.notes), ""]
    if data.phases:
        lines += [
            *wrapped(phases.phases_sentence(data)),
            "",
            *columns(_phase_cells(data), (0,)),
            "",
        ]
    lines += [*_tree_lines(data), ""]
    lines += wrapped(totals_sentence(data), sum_sentence(data), profiler_sentence(data))
    lines += ["", *wrapped(first_call_sentence(data))]
    first = first_call_rows(data)[:MOST_FIRST_CALL_ROWS]
    cells = [
        [f"  {row.path}", duration(row.first_ms), causes_text(row.paid_ms, 2)] for row in first
    ]
    lines += columns(cells, left=(0, 2))
    lines += ["", *wrapped(memory_sentence(data))]
    cells = [[f"  {name}", byte_size(size), meaning] for name, size, meaning in memory_parts(data)]
    return "\n".join(lines + columns(cells, left=(0, 2)))


def _phase_cells(call: ProfiledCall) -> list[Sequence[str]]:
    rows = phases.phase_rows(call)
    if len(rest := rows[MOST_PHASE_ROWS:]) > 1:
        sums = map(sum, zip(*(row[1:] for row in rest), strict=True))
        rows[MOST_PHASE_ROWS:] = [phases.PhaseRow(f"({len(rest)} others)", *sums)]
    return [phases.TITLES, *(row.cells for row in rows)]


def _tree_lines(call: ProfiledCall) -> list[str]:
    rows, layer_count = tree_rows(call), len(call.layers)
    # A parent's total is never less than its child's, so the longest rows form a tree.
    # A short phase gets as many rows as a long one.
    parts = [phase for phase in call.phases if phase.tokens]

    def weight(row: Row) -> float:
        if call.phases and row.parent is None:
            return math.inf
        own = next((phase.total_ms for phase in parts if phase.holds(row)), call.total_ms)
        return row.total_ms / own

    longest = sorted(range(layer_count), key=lambda n: -weight(rows[n]))[:MOST_TERMINAL_ROWS]
    children = defaultdict(list)
    for number in [*sorted(longest), *range(layer_count, len(rows))]:
        children[rows[number].parent].append(number)
    cells = [["Layer", "Type", "Calls", "Self", "Total", "Share", "Host", "Output", "FLOPs"]]
    waiting = children[None][::-1]
    while waiting:
        row = rows[number := waiting.pop()]
        waiting += children[number][::-1]
        cells.append(
            [
                ("  " * row.depth + row.name)[:48],
                row.type[:24],
                str(row.calls or ""),
                duration(row.self_ms),
                duration(row.total_ms),
                f"{row.share:.1%}",
                "" if row.host_ms is None else duration(row.host_ms),
                shape_text(row),
                amount_text(row.flops),
            ]
        )
    if not call.on_gpu:  # The host's time would repeat the total.
        cells = [line[:6] + line[7:] for line in cells]
    lines = columns(cells, left=(0, 1))
    if hidden := layer_count - len(longest):
        lines.append(f"Not shown: {count(hidden, 'shorter layer')}. --csv and --json have all.")
    return lines


def _table(result: Result[LayersResult]) -> Rows:
    data, conditions = result.data, result.conditions
    first_ms = {layer.path: layer.first_ms for layer in first_call_rows(data)}
    paid_for = {layer.path: causes_text(layer.paid_ms) for layer in first_call_rows(data)}
    records: list[Json] = [
        {
            "kind": row.kind,
            "path": row.path,
            "type": row.type,
            "parent": None if row.parent is None else data.layers[row.parent].path,
            "calls": row.calls,
            "self_ms": row.self_ms,
            "total_ms": row.total_ms,
            "host_ms": row.host_ms,
            "share": row.share,
            "output_shape": shape_text(row),
            "parameters": row.parameters,
            "flops": row.flops,
            "first_call_host_ms": first_ms.get(row.path),
            "first_call_paid_for": paid_for.get(row.path, ""),
            "bytes": None,
        }
        for row in tree_rows(data)
    ]
    records += [{"kind": "memory", "path": p.name, "bytes": p.value} for p in memory_parts(data)]
    common = {
        "model": conditions and conditions.model.name,
        "input": conditions and describe_inputs(conditions.workload.inputs),
        "device": conditions and conditions.device.id,
        "torch": result.environment and result.environment.torch,
        "device_name": conditions and conditions.device.name,
    }
    header = [*records[0], *common]
    return [header, *([(record | common).get(key) for key in header] for record in records)]


def _blocks(result: Result[LayersResult]) -> Iterator[Block]:
    data = result.data
    if data.shortened:
        yield Paragraph(shortened_sentence(data))
    yield Paragraph(f"{totals_sentence(data)} {sum_sentence(data)}")
    if data.phases:
        yield Paragraph(phases.phases_sentence(data))
        yield Table(_phase_cells(data), figures=range(1, 5))
    longest = sorted(tree_rows(data), key=lambda row: -row.self_ms)[:MOST_REPORT_BARS]
    bars = [(f"{row.path} {row.type}", 0, row.self_ms, duration(row.self_ms)) for row in longest]
    yield Bars("The longest, by self time", bars)
    yield Paragraph(first_call_sentence(data))
    yield Paragraph(memory_sentence(data))
    parts = [[name, byte_size(size), meaning] for name, size, meaning in memory_parts(data)]
    if parts:
        yield Table([["Memory", "Size", ""], *parts], figures=(1,))
    yield from asides(data.notes)


PRESENTER = Presenter(functools.partial(from_plain, LayersResult), _terminal, _table, _blocks)
