"""Tells of what can happen in any pass: a collection, a compilation, a loader's start."""

import gc
import sys
from collections import Counter
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from latencygui.probes.watch.worker.channel import BACKWARD_NS, Channel
from latencygui.probes.watch.worker.inside.marker import Marker
from latencygui.probes.watch.worker.notes import (
    Collection,
    Compilation,
    Memory,
    Setup,
    Sighting,
    WorkersStarted,
)
from latencygui.worker.machine import compiled_graphs, process_bytes
from latencygui.worker.script.torch_hooks import hide_from_compiler

SHORTEST_COLLECTION_NS = 1_000_000
MEMORY_EVERY_NS = 100_000_000
MOST_OF_A_KIND = 500


class RareEvents:
    def __init__(self, channel: Channel, marker: Marker) -> None:
        self._controls, self._marker = channel.controls, marker
        self._counts: Counter[type] = Counter()
        self._graphs = self._collection_began_ns = self._memory_at_ns = 0
        self._guard_failures: dict[Any, int] = {}
        self._began_ns = perf_counter_ns()
        self._setup: Setup | None = None
        self._backward_tap: Any = None
        gc.callbacks.append(self._on_collection)
        marker.chores += [self.tell_setup, self._check_compiler, self._tell_memory]

    def attach(self, torch: Any) -> None:
        loader = torch.utils.data.dataloader._MultiProcessingDataLoaderIter
        loader._get_data = OnLookup(loader._get_data, self._on_loader_wait)
        # backward() and grad() both call this helper, which returns before the work begins.
        helper = torch.autograd._tensor_or_tensors_to_tuple

        def note_backward(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                self._controls[BACKWARD_NS] = perf_counter_ns()
            return helper(*args, **kwargs)

        self._backward_tap = torch.autograd._tensor_or_tensors_to_tuple = note_backward
        self._controls[BACKWARD_NS] = 1

    def tell_setup(self) -> None:
        gpu, known = self._marker.gpu, self._setup
        if (torch := gpu.torch) is None:
            return
        device = f"cuda:{gpu.devices[0]}" if gpu.devices else None
        # Asking for the threads fixes their number, so we wait until the script has computed.
        threads = known.threads if known else None
        threads = torch.get_num_threads() if self._marker.lookers else threads
        if known is None or (known.gpu, known.threads) != (device, threads):
            name = torch.cuda.get_device_name(gpu.devices[0]) if device else ""
            self._setup = Setup(str(torch.__version__), torch.version.cuda, threads, device, name)
            self._marker.tell(self._setup)

    def _sight(self, sighting: Sighting) -> None:
        self._counts[type(sighting)] += 1
        if self._counts[type(sighting)] <= MOST_OF_A_KIND:
            self._marker.sight(sighting)

    def _on_collection(self, phase: str, details: object) -> None:
        if phase == "start":
            self._collection_began_ns = perf_counter_ns()
        elif (took_ns := perf_counter_ns() - self._collection_began_ns) > SHORTEST_COLLECTION_NS:
            self._sight(Collection(took_ns / 1e6))

    def _on_loader_wait(self, iterator: Any) -> None:
        # A loader keeps its iterator only if it keeps its workers.
        if not vars(iterator).get("_was_seen"):
            iterator._was_seen = True
            self._sight(WorkersStarted(iterator._num_workers))

    def _check_compiler(self) -> None:
        """Follows every statement that is long enough to hold a compilation."""
        if self._backward_tap and hasattr(sys.modules.get("torch._dynamo"), "eval_frame"):
            hide_from_compiler(self._backward_tap)
            self._backward_tap = None
        if (graphs := compiled_graphs()) > self._graphs:
            failures, reason = sys.modules["torch._dynamo.utils"].guard_failures, ""
            for code, each in list(failures.items()):
                if len(each) > self._guard_failures.get(code, 0):
                    self._guard_failures[code], reason = len(each), str(each[-1])
            self._sight(Compilation(reason[:200]))
        self._graphs = graphs

    def _tell_memory(self) -> None:
        gpu, now_ns = self._marker.gpu, perf_counter_ns()
        if now_ns >= self._memory_at_ns:
            # Ever more rarely, so that days of them are a few thousand.
            self._memory_at_ns = now_ns + max(MEMORY_EVERY_NS, (now_ns - self._began_ns) // 200)
            on_gpu = sum(map(gpu.torch.cuda.memory_allocated, gpu.devices)) if gpu.devices else None
            self._marker.tell(Memory(now_ns, process_bytes(), on_gpu))


class OnLookup:
    """Stands for a method, and reports each use of it without a frame of ours around the call."""

    def __init__(self, method: Any, report: Callable[[Any], None]) -> None:
        self._method, self._report = method, report

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None:
            self._report(instance)
        return self._method.__get__(instance, owner)
