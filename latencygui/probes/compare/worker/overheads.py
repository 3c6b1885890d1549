"""Finds what holds back a side that is compiled, or that runs in ONNX Runtime."""

import contextlib
import importlib
import statistics
import sys
import timeit
from collections import Counter
from collections.abc import Iterator

import torch

from latencygui.probes.compare.reasons import is_compiled
from latencygui.probes.compare.result import Overheads
from latencygui.records.export_code import ONNX
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles
from latencygui.worker.machine import compiled_graphs
from latencygui.worker.runtimes.onnx.session import open_session
from latencygui.worker.runtimes.torch.apply_speedups import speed_up

SHORT_CALL_MS = 0.3  # No fixed cost explains a longer call, and measuring it takes seconds.
LONGEST_REPORT = 100


class CompilerLog:
    """Keeps one side's part of what torch.compile counts for the whole process."""

    def __init__(self) -> None:
        self.graphs = 0
        self.obstacles: Counter[str] = Counter()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        graphs, obstacles = compiled_graphs(), _obstacles()
        yield
        self.graphs += compiled_graphs() - graphs
        self.obstacles += _obstacles() - obstacles


def examine_overheads(conditions: Conditions, log: CompilerLog, call_ms: float) -> Overheads | None:
    """Returns None for a side that runs in plain torch."""
    if not (log.graphs or log.obstacles or is_compiled(conditions)):
        return None
    report = next(iter(log.obstacles), "").partition("\n")[0][:LONGEST_REPORT]
    is_short = conditions.device.computes_on_cpu and call_ms < SHORT_CALL_MS
    return Overheads(log.graphs, report, _empty_call_ms(conditions) if is_short else None)


def _obstacles() -> Counter[str]:
    # Importing the compiler would take seconds, and a side that has not done so counted nothing.
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return Counter(counters.get("graph_break")) + Counter(counters.get("unimplemented"))


def _empty_call_ms(conditions: Conditions) -> float | None:
    """Times a model of one operation on a few numbers, set up as this side's is."""
    x, cpu = torch.ones(3, 4, 5), torch.device("cpu")
    if not conditions.model.runs_in_torch:
        # ONNX Runtime ships this example, which takes that shape. Making one would need `onnx`.
        example = importlib.import_module("onnxruntime.datasets").get_example("sigmoid.onnx")
        call = open_session(example, "its own example", cpu).call
    elif names := [n for n in conditions.settings.speedups if n == ONNX or compiles([n])]:
        call = speed_up(lambda x: x.sigmoid(), names, cpu, "float32")[0]
    else:
        return None
    return statistics.median(timeit.repeat(lambda: call(x=x), repeat=200, number=1)) * 1e3
