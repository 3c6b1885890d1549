"""Words a result of Layers for the terminal, the tab, the CSV and the report."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from latencygui.probes.layers import phases
from latencygui.probes.layers.idle import with_idle_charged
from latencygui.probes.layers.result import (
    FirstCallLayer,
    Layer,
    LayersResult,
    ProfiledCall,
    ProfilerTable,
)
from latencygui.probes.layers.rows import Row, tree_rows
from latencygui.probes.presenter import Presenter, Rows
from latencygui.records.plain import Json, from_plain
from latencygui.records.recording import Result
from latencygui.text.blocks import Bars, Block, Paragraph, Table, asides
from latencygui.text.terminal import columns, heading, wrapped
from latencygui.text.wording import byte_size, count, describe_inputs, duration, significant, times

MOST_TERMINAL_ROWS, MOST_FIRST_CALL_ROWS, MOST_REPORT_BARS = 40, 5, 15
MOST_PHASE_ROWS = 10
STANDS_OUT = 0.2  # of the call, in one layer
NO_MEMORY = "Memory is measured only in torch."
_ROW_NOUNS = {"module": "Layers", "operator": "Operators", "node": "Nodes"}
# On a GPU, a row's total is the first two of these together.
ON_GPU: dict[str, Callable[[Row], float | None]] = {
    "Kernels": lambda row: None if row.kind == "idle" else row.total_ms,
    "Idle": lambda row: row.total_idle_ms,
    "Host": lambda row: row.host_ms,
}
CAUSES = {
    "loading": "loading kernels",
    "autotuning": "cuDNN autotuning",
    "allocation": "allocating memory",
    "operators": "library set-up",
    "python": "Python code",
    "profiler": "the profiler itself",
}


class Part(NamedTuple):
    name: str
    value: float | None
    meaning: str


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


def headline(data: LayersResult) -> str:
    """Says how long the GPU waits, if that is most of a call, and where the most time goes."""
    rows = tree_rows(data)[: len(data.layers)]
    if not any(row.own_cost_ms for row in rows):
        return f"No layer accounts for the profiled call's {duration(data.total_ms)}."
    what, ms = _slowest(rows, data)
    took = f"{what}: {duration(ms)}, or {ms / data.total_ms:.0%} of the profiled call."
    # The profiler adds idle time of its own, so this share is of a call without it.
    if data.on_gpu and (idle := 1 - data.busy_ms / data.unprofiled_ms) > 1 / 2:
        return f"The GPU waits for the host in {idle:.0%} of a call, and the slowest {took}"
    return f"The slowest {took}"


def _slowest(rows: list[Row], call: ProfiledCall) -> tuple[str, float]:
    """Names the slowest layer or, if none stands out, the slowest type, and returns its time."""
    slowest = max(rows, key=lambda row: row.own_cost_ms)
    if call.by != "operator" and slowest.own_cost_ms < STANDS_OUT * call.total_ms:
        by_type = defaultdict[str, float](float)
        for row in rows:
            by_type[row.type] += 0 if row.type == "phase" else row.own_cost_ms
        kind = max(by_type, key=by_type.__getitem__)
        if by_type[kind] > slowest.own_cost_ms:
            return f"are its {kind} {_ROW_NOUNS[call.by].lower()} together", by_type[kind]
    name = f"{slowest.path} ({slowest.type})" if call.by != "operator" else slowest.path
    if slowest.type == "phase":
        name = f"generate()'s own work in the {slowest.path}"
    elif any(row.parent is not None and rows[row.parent] is slowest for row in rows):
        name += " itself"
    if slowest.operators and (part := slowest.operators[0]).cost_ms > slowest.own_cost_ms / 2:
        name += f", mostly {part.name.removeprefix('aten::')}"
        name += f" at {part.line}" if part.line else ""
    return f"is {name}", slowest.own_cost_ms


def sum_sentence(call: ProfiledCall) -> str:
    layers_ms = sum(layer.self_ms for layer in call.layers)
    parts_ms = layers_ms + call.unattributed_ms + call.idle_ms
    idle = f" + device idle {duration(call.idle_ms)}" if call.on_gpu else ""
    text = (
        f"{_ROW_NOUNS[call.by]} {duration(layers_ms)} + "
        f"unattributed {duration(call.unattributed_ms)}{idle} = {duration(parts_ms)}."
    )
    if charged_ms := call.charged_idle_ms:
        text += f" The tree charges {duration(charged_ms)} of the idle time to what caused it."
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
        return row.cost_ms / own

    inside = [n for n, row in enumerate(rows) if row.kind in ("layer", "operator")]
    longest = sorted(inside, key=lambda n: -weight(rows[n]))[:MOST_TERMINAL_ROWS]
    outside = [n for n in range(layer_count, len(rows)) if rows[n].kind != "operator"]
    children = defaultdict(list)
    for number in [*sorted(longest), *outside]:
        children[rows[number].parent].append(number)
    cells = [["Layer", "Type", "Calls", "Self", "Total", "Share", *ON_GPU, "Output", "FLOPs"]]
    waiting = children[None][::-1]
    while waiting:
        row = rows[number := waiting.pop()]
        waiting += children[number][::-1]
        cells.append(
            [
                ("  " * row.depth + row.name)[:48],
                row.type[:24],
                str(row.calls or ""),
                "" if row.is_detail else duration(row.own_cost_ms),
                duration(row.cost_ms),
                f"{row.share:.1%}",
                *(
                    "" if (ms := figure(row)) is None else duration(ms)
                    for figure in ON_GPU.values()
                ),
                shape_text(row),
                amount_text(row.flops),
            ]
        )
    if not call.on_gpu:  # The host's time would repeat the total.
        cells = [line[:6] + line[9:] for line in cells]
    lines = columns(cells, left=(0, 1))
    if hidden := layer_count - sum(number < layer_count for number in longest):
        lines.append(f"Not shown: {count(hidden, 'shorter layer')}. --csv and --json have all.")
    return lines


def _table(result: Result[LayersResult]) -> Rows:
    data, conditions, rows = result.data, result.conditions, tree_rows(result.data)
    first_ms = {layer.path: layer.first_ms for layer in first_call_rows(data)}
    paid_for = {layer.path: causes_text(layer.paid_ms) for layer in first_call_rows(data)}
    records: list[Json] = [
        {
            "kind": row.kind,
            "path": row.path,
            "type": row.type,
            "parent": None if row.parent is None else data.layers[row.parent].path,
            "calls": row.calls,
            "self_ms": None if row.is_detail else row.self_ms,
            "total_ms": row.total_ms,
            "host_ms": row.host_ms,
            "share": row.total_ms / data.total_ms,
            "output_shape": shape_text(row),
            "parameters": row.parameters,
            "flops": row.flops,
            "first_call_host_ms": first_ms.get(row.path),
            "first_call_paid_for": paid_for.get(row.path, ""),
            "bytes": None,
        }
        for row in rows
    ]
    records += [{"kind": "memory", "path": p.name, "bytes": p.value} for p in memory_parts(data)]
    common = {
        "model": conditions and conditions.model.name,
        "input": conditions and describe_inputs(conditions.workload.inputs),
        "device": conditions and conditions.device.id,
        "torch": result.environment and result.environment.torch,
        "device_name": conditions and conditions.device.name,
    }
    header = [*records[0], *common, "idle_ms", "cost_ms", "source"]
    for record, row in zip(records, rows, strict=False):
        record |= {"idle_ms": row.idle_ms, "cost_ms": row.cost_ms, "source": row.source}
    return [header, *([(record | common).get(key) for key in header] for record in records)]


def _blocks(result: Result[LayersResult]) -> Iterator[Block]:
    data = result.data
    if data.shortened:
        yield Paragraph(shortened_sentence(data))
    yield Paragraph(f"{totals_sentence(data)} {sum_sentence(data)}")
    if data.phases:
        yield Paragraph(phases.phases_sentence(data))
        yield Table(_phase_cells(data), figures=range(1, 5))
    own = [(row.own_cost_ms, row) for row in tree_rows(data) if not row.is_detail]
    longest = sorted(own, key=lambda each: -each[0])[:MOST_REPORT_BARS]
    bars = [(f"{row.path} {row.type}", 0, ms, duration(ms)) for ms, row in longest]
    yield Bars("The longest, by self time", bars)
    yield Paragraph(first_call_sentence(data))
    yield Paragraph(memory_sentence(data))
    parts = [[name, byte_size(size), meaning] for name, size, meaning in memory_parts(data)]
    if parts:
        yield Table([["Memory", "Size", ""], *parts], figures=(1,))
    yield from asides(data.notes)


def _from_json(data: Json) -> LayersResult:
    return with_idle_charged(from_plain(LayersResult, data))


PRESENTER = Presenter(_from_json, _terminal, _table, _blocks)
