"""What the command and the tab say about the result of `layers`."""

from collections import Counter
from typing import Any, NamedTuple

from latencygui.probes import PROBES
from latencygui.probes.presenter import Presenter
from latencygui.records.recording import Result
from latencygui.text.wording import byte_size, describe_inputs, duration, significant, times

Data = dict[str, Any]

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
    value: Any
    meaning: str


def all_rows(data: Data) -> list[Data]:
    """The layers, then the rest of the call, so that `self_ms` sums to the total."""
    rest = [("unattributed", data["unattributed_ms"], data["unattributed_kernels"])]
    if data["clock"] == "device":
        rest.append(("device idle", data["idle_ms"], []))
    blank = dict.fromkeys(("parent", "calls", "host_ms", "output_shape", "parameters", "flops"))
    return [{**layer, "kind": "layer"} for layer in data["layers"]] + [
        blank
        | {"kind": name.split()[-1], "path": f"({name})", "type": "", "kernels": kernels}
        | {"self_ms": ms, "total_ms": ms}
        for name, ms, kernels in rest
    ]


def depths(rows: list[Data]) -> list[int]:
    found: list[int] = []
    for row in rows:
        found.append(0 if row["parent"] is None else found[row["parent"]] + 1)
    return found


def timeline_ms(data: Data) -> float:
    return float(data["total_ms"] + data.get("head_start_ms", 0))


def short_name(rows: list[Data], number: int) -> str:
    """The path, less what its parent's already says."""
    path, parent = rows[number]["path"], rows[number]["parent"]
    prefix = "" if parent is None else rows[parent]["path"]
    if prefix and path.startswith((f"{prefix}.", f"{prefix}/")):
        return str(path[len(prefix) + 1 :])
    return str(path)


def amount(number: int | None) -> str:
    if not number:
        return ""
    for power, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= power:
            return f"{significant(number / power)} {unit}"
    return str(number)


def shape(row: Data) -> str:
    return (
        "" if row["output_shape"] is None else "x".join(map(str, row["output_shape"])) or "scalar"
    )


def percent(ms: float, data: Data) -> str:
    return f"{ms / data['total_ms']:.1%}"


def sum_sentence(data: Data) -> str:
    layers_ms = sum(layer["self_ms"] for layer in data["layers"])
    parts_ms = layers_ms + data["unattributed_ms"] + data["idle_ms"]
    idle = f" + device idle {duration(data['idle_ms'])}" * (data["clock"] == "device")
    text = (
        f"{'Layers' if data['by'] == 'module' else 'Operators'} {duration(layers_ms)} + "
        f"unattributed {duration(data['unattributed_ms'])}{idle} = {duration(parts_ms)}."
    )
    if abs(parts_ms - data["total_ms"]) > 0.01 * data["total_ms"]:
        text += " That misses the total: the device's clock and the host's disagree in this trace."
    return text


def totals_sentence(data: Data) -> str:
    return (
        f"Profiled call {duration(data['total_ms'])}; "
        f"without the profiler {duration(data['latency_ms'])}. {overhead_sentence(data)}"
    )


def overhead_sentence(data: Data) -> str:
    extra_ms = data["total_ms"] - data["latency_ms"]
    share = extra_ms / data["latency_ms"]
    if head_start_ms := data.get("head_start_ms"):
        return (
            f"The profiler slowed a call to {duration(data['profiled_median_ms'])}, so the host "
            f"got a head start of {duration(head_start_ms)}, which is not counted."
        )
    if abs(share) < 0.05:
        return "This call is within 5% of the latency without the profiler."
    if share < 0:
        return f"This call was {-share:.0%} quicker than the median: the model's time varies."
    cause = "the profiler slows the host" if data["clock"] == "device" else "overhead, or noise"
    return f"Under the profiler it took {duration(extra_ms)} ({share:.0%}) longer: {cause}."


def naive_total(data: Data) -> Part:
    """The column that people add up."""
    key = "cuda_total_ms" if data["clock"] == "device" else "cpu_total_ms"
    name = "CUDA total" if data["clock"] == "device" else "CPU total"
    return Part(name, data["profiler_table"][key], "")


def profiler_sums(data: Data) -> list[Part]:
    table = data["profiler_table"]
    waits = " It includes waiting for the device." * (data["clock"] == "device")
    parts = [
        Part(
            "CPU total",
            table["cpu_total_ms"],
            "Operators call operators, and each row includes those that it called.",
        ),
        Part(
            "Self CPU",
            table["self_cpu_ms"],
            f"Leaves out the Python code between operators.{waits}",
        ),
        Part(
            "CUDA total",
            table["cuda_total_ms"],
            "A kernel counts in its own row, and again in every operator above it.",
        ),
        Part(
            "Self CUDA",
            table["self_cuda_ms"],
            "A kernel counts in its own row and in its operator's. Idle time is in neither.",
        ),
    ]
    return [part for part in parts if part.value is not None]


def profiler_sentence(data: Data) -> str:
    naive, call_ms = naive_total(data), data["profiler_table"]["call_ms"]
    text = (
        f"The “{naive.name}” column of torch's own table sums to {duration(naive.value)}, "
        f"for a call that took {duration(call_ms)}."
    )
    if data["clock"] == "device" and (busy_ms := data["total_ms"] - data["idle_ms"]) > 0:
        text += (
            f" That is {times(naive.value / busy_ms)} the {duration(busy_ms)} for which kernels "
            "run. Host and device work at the same time, so their columns cannot be added either."
        )
    return text


def memory_parts(data: Data) -> list[Part]:
    """They sum to `needed_bytes`."""
    memory, on_gpu = data["memory"], data["clock"] == "device"
    at = f" The peak is in {memory['peak_layer']}." if memory["peak_layer"] else ""
    parts = [
        ("Weights", "weights", "Parameters and buffers; a tied one counts once."),
        ("Input", "input", "The tensors passed in."),
        ("Activations and workspace", "activations", f"The most that a call adds at once.{at}"),
    ]
    if on_gpu:
        parts += [
            ("Kept between calls", "kept", "Libraries' workspaces, and what the model caches."),
            (
                "First call only",
                "first_call",
                "What it took beyond later calls, as for autotuning.",
            ),
            ("Allocator reserve", "reserve", "Taken from the device by torch, but not in use."),
            (
                "CUDA context",
                "context",
                "The driver's and libraries' own; torch does not count it.",
            ),
        ]
    else:
        parts += [("Python and libraries", "context", "The rest of the process, loading included.")]
    return [Part(name, memory[f"{key}_bytes"], meaning) for name, key, meaning in parts]


def memory_sentence(data: Data) -> str:
    memory, on_gpu = data["memory"], data["clock"] == "device"
    text = f"You need {byte_size(memory['needed_bytes'])} of {'GPU memory' if on_gpu else 'RAM'}"
    if memory["context_bytes"] is None:
        rest = "the CUDA context" if on_gpu else "Python and its libraries"
        text += f", plus {rest}, which could not be measured here"
    reported = ", which is what max_memory_allocated() reports" * on_gpu
    return f"{text}. Tensors take {byte_size(memory['peak_bytes'])} at their peak{reported}."


def paid_for(paid_ms: dict[str, float], most: int = 3) -> str:
    """The causes that matter, largest first."""
    floor_ms = max(0.05 * sum(paid_ms.values()), 0.01)
    causes = sorted(paid_ms.items(), key=lambda item: -item[1])[:most]
    return ", ".join(f"{CAUSES[key]} {duration(ms)}" for key, ms in causes if ms >= floor_ms)


def first_call_sentence(data: Data) -> str:
    text = (
        f"The first call took {duration(data['first_call_ms'])}, "
        f"and later ones {duration(data['latency_ms'])}."
    )
    if first := data["first_call"]:
        paid: Counter[str] = Counter()
        for row in first["layers"]:
            paid.update(row["paid_ms"])
        text += f" Traced in a fresh process, it took {duration(first['total_ms'])}"
        causes = paid_for(dict(paid), len(CAUSES))
        text += f" and paid for {causes}." if causes else "."
    return text


def first_call_rows(data: Data) -> list[Data]:
    """Those that paid most come first."""
    rows = data["first_call"]["layers"] if data["first_call"] else []
    rows = [{**row, "extra_ms": row["first_ms"] - (row["steady_ms"] or 0)} for row in rows]
    return sorted(rows, key=lambda row: -row["extra_ms"])


_COLUMNS = (
    *("kind", "path", "type", "parent", "calls", "self_ms", "total_ms", "host_ms", "share"),
    *("output_shape", "parameters", "flops", "first_call_host_ms", "first_call_paid_for", "bytes"),
    *("model", "input", "device", "torch", "device_name"),
)


def table(result: Result) -> list[list[Any]]:
    data, conditions = result.data, result.conditions
    rows = all_rows(data)
    first = {row["path"]: row for row in first_call_rows(data)}
    records = [
        {
            **row,
            "parent": None if row["parent"] is None else rows[row["parent"]]["path"],
            "share": row["total_ms"] / data["total_ms"],
            "output_shape": shape(row),
            "first_call_host_ms": first.get(row["path"], {}).get("first_ms"),
            "first_call_paid_for": paid_for(first.get(row["path"], {}).get("paid_ms", {})),
        }
        for row in rows
    ]
    records += [{"kind": "memory", "path": p.name, "bytes": p.value} for p in memory_parts(data)]
    common = {
        "model": conditions and conditions.model.name,
        "input": conditions and describe_inputs(conditions.workload.inputs),
        "device": conditions and conditions.device.id,
        "device_name": conditions and conditions.device.name,
        "torch": result.environment and result.environment.torch,
    }
    return [list(_COLUMNS), *([(record | common).get(c) for c in _COLUMNS] for record in records)]


PRESENTER = Presenter(
    dict,
    lambda result: PROBES["layers"].part("command")._format(result),
    table,
    lambda result: PROBES["layers"].part("blocks").blocks(result),
)
