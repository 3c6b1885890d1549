"""Compares live models in the user's own process, which it leaves as it was."""

import contextlib
import gc
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import torch

from latencygui.probes.compare.spec import CompareSpec
from latencygui.probes.compare.worker.comparison_run import ComparisonRun, Sides
from latencygui.probes.compare.worker.loaded_side import LoadedSide
from latencygui.probes.compare.worker.side_process import SideProcess
from latencygui.protocol.ring import SIZE_BYTES, Ring
from latencygui.protocol.wire import Message
from latencygui.records.plain import to_plain
from latencygui.records.speedups import compiles
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch import LoadedModel
from latencygui.worker.timing.subject import set_threads

_COMPILER_LIMITS = ("automatic_dynamic_shapes", "cache_size_limit", "accumulated_cache_size_limit")


def compare_live(
    spec: CompareSpec, live: Mapping[int, LoadedModel], receive: Callable[[Message], None]
) -> None:
    """Takes the `live` models by their places, and gives `receive` a probe's messages."""

    def send(message: Message) -> None:
        receive(json.loads(json.dumps(message)))  # It is then just as a worker's would be.

    ring = Ring(bytearray(SIZE_BYTES))
    context = ProbeContext(None, spec.sides[0].settings, {}, ring, send, iter(()))
    with _torch_restored(spec), contextlib.ExitStack() as stack:
        for model in live.values():
            stack.callback(model.release)
        result = _LiveRun(context, spec, live).run()
    send({"type": "result", "data": to_plain(result or {})})
    gc.collect()  # A side refers to itself, and would keep the user's GPU memory until then.


class _LiveRun(ComparisonRun):
    """Gives a process to each side that is a MODEL, so that none of its code runs in the user's."""

    def __init__(
        self, context: ProbeContext, spec: CompareSpec, models: Mapping[int, LoadedModel]
    ) -> None:
        super().__init__(context, spec)
        self._models = models

    def _measure(self) -> None:
        context, sides = self._context, Sides()
        if self._live.keys() - self._models.keys():
            self._is_apart = True
            self._notes.append("Each model that was given as text had a process of its own.")
        with contextlib.ExitStack() as stack:
            for index, spec in self._live.items():
                if model := self._models.get(index):
                    side = LoadedSide(spec, context, own_thread=False, live=model)
                    side.caller.conditions = replace(side.conditions, in_process=True)
                    sides[index] = side
                else:
                    sides[index] = SideProcess(spec, context, context.progress)
                stack.callback(sides[index].close)
            self._play(self._warmed_up(sides), self._spec.seconds)
            self._examine(sides)


@contextlib.contextmanager
def _torch_restored(spec: CompareSpec) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        cudnn = torch.backends.cudnn
        stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
        stack.callback(set_threads, torch.get_num_threads())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if torch.cuda.is_initialized():
            stack.enter_context(torch.cuda.device(torch.cuda.current_device()))
        if compiles(spec.sides[0].settings.speedups):
            from torch._dynamo import config

            for name in _COMPILER_LIMITS:
                stack.callback(setattr, config, name, getattr(config, name))
        yield
