"""Loads and measures one side in this process, and names it in whatever goes wrong with it."""

import contextlib
import math
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from latencygui.probes.compare.result import Outputs, Overheads, Precision, Profile
from latencygui.probes.compare.spec import SideSpec
from latencygui.probes.compare.worker.isolation import Isolation
from latencygui.probes.compare.worker.output_check import (
    NotComparable,
    check_against,
    first_call_as_text,
)
from latencygui.probes.compare.worker.overheads import CompilerLog, examine_overheads
from latencygui.probes.compare.worker.precision import examine_precision
from latencygui.probes.layers.result import Layer
from latencygui.probes.layers.worker.layer_profiler import LayerProfiler, calls_to_profile
from latencygui.probes.layers.worker.shortening import shorten, token_limit
from latencygui.records.errors import Failure, one_line
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles
from latencygui.stats.probe_tokens import TimedTokens, summarize_turns
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import explain
from latencygui.worker.loop.inspection import inspect
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch import LoadedModel
from latencygui.worker.timing.footprint import peak_bytes
from latencygui.worker.timing.rounds import SLOW_CALL_MS, Side
from latencygui.worker.timing.subject import Subject
from latencygui.worker.timing.token_turns import TokenTurns

T = TypeVar("T")

LONGEST_WARM_UP_S = 2.0
SETTLED = 0.97  # A turn that is quicker than this share of the best so far is still warming up.


class LoadedSide(Side):
    def __init__(
        self,
        spec: SideSpec,
        context: ProbeContext,
        own_thread: bool,
        live: LoadedModel | None = None,
    ) -> None:
        self._spec, self._progress = spec, context.progress
        self.isolation = Isolation()
        # A live model needs the modules and switches that its user's process has.
        self._entered = contextlib.nullcontext if live else self.isolation.entered
        self._origin = repr(live or spec.request)
        self._calls: int | None = None
        self._inputs = ""
        self._compiler_log = CompilerLog()
        with self._isolated():
            subject = (
                Subject(live) if live else Subject.load(spec.request, self._report, context.pulse)
            )
            self._report(f"Moving the model to {subject.use_device(spec.settings).info.id}")
            caller = subject.prepare(spec.settings)
        self._calls, self._inputs = 0, describe_inputs(caller.conditions.workload.inputs)
        super().__init__(caller, own_thread)
        self._token_turns = TokenTurns(self)

    @property
    def conditions(self) -> Conditions:
        return self.caller.conditions

    def close(self) -> None:
        super().close()
        self.device.close()

    def within(self, work: Callable[[], T]) -> T:
        with self._isolated():
            return super().within(work)

    def time_calls(self, count: int) -> list[float]:
        with self._compiler_log.listening():
            times = super().time_calls(count)
        self._calls = (self._calls or 0) + count
        return times

    def warm_up(self) -> float:
        """Calls the model until its time settles, and returns the first call's time in ms."""
        self._report("Making the first call")
        first_ms = self.time_calls(len(self.caller.variants))[0]
        self._report("Warming up")
        until, levels = time.monotonic() + LONGEST_WARM_UP_S, [statistics.median(self.turn())]
        while True:
            levels.append(statistics.median(self.turn()))
            is_enough = len(levels) >= 4 or levels[-1] > SLOW_CALL_MS
            is_settled = levels[-1] > SETTLED * min(levels[:-1])
            if is_enough and (is_settled or time.monotonic() > until):
                return first_ms

    def token_turn(self) -> TimedTokens | None:
        """Takes a turn for its tokens' times, or returns None if a call is no single request."""
        return self._token_turns.during(self.turn)[1] if self._token_turns.may_generate else None

    def busy_ms(self) -> float | None:
        if self.device.info.kind != "cuda":
            return None
        self._report("Measuring the GPU's busy time")
        found = self.within(lambda: inspect(self.caller))
        return None if found.events_miss_work else found.busy_ms

    def first_call(self) -> str | Outputs:
        """Returns what the other sides' `outputs` need, or why there is nothing to compare with."""
        return self._checking(lambda: first_call_as_text(self.caller, self._origin))

    def outputs(self, first_call: str) -> Outputs:
        return self._checking(lambda: check_against(first_call, self.caller, self._origin))

    def _checking(self, work: Callable[[], T]) -> T | Outputs:
        self._report("Checking the output")
        try:
            return self.within(work)
        except Failure as failure:
            cause = failure.__cause__ or failure
            is_foreseen = isinstance(cause, NotComparable)
            reason = str(cause) if is_foreseen else f"the check failed: {one_line(cause)}"
            return Outputs("not-comparable", reason=reason)

    def precision(self) -> Precision | None:
        return self.within(lambda: examine_precision(self.caller))

    def overheads(self) -> Overheads | None:
        log, call_ms = self._compiler_log, self.call_ms or math.inf
        return self.within(lambda: examine_overheads(self.conditions, log, call_ms))

    def peak_bytes(self) -> int | None:
        self._report("Measuring memory")
        return peak_bytes(self, pools_before=())

    def profile(self) -> Profile | None:
        """Profiles a call by layer. This slows the process for good, so it has to come last."""
        if self.device.info.kind not in ("cpu", "cuda") or not self.conditions.shows_its_parts:
            return None
        self.caller.use_inputs(self.caller.variants[:1])
        requests = list(filter(None, [self.token_turn()]))
        whole = summarize_turns(requests)
        shortened = self.within(lambda: shorten(self.caller, requests))
        latency_ms = shortened.latency_ms if shortened else self.call_ms or 0.0
        calls = calls_to_profile(latency_ms, self.device.is_cuda)
        # Hooks would make a compiled model compile again, and so profile another one.
        profiler = LayerProfiler(
            self.caller, compiles(self.settings.speedups), token_limit(whole, shortened)
        )
        call, _ = self.within(lambda: profiler.profile(calls, self._report, latency_ms))
        if self.settings.speedups and call.by == "module":
            call = replace(call, layers=_without_wrapper(call.layers))
        return Profile.of(call, whole)

    def _report(self, stage: str) -> None:
        label = self._spec.label
        self._progress(f"{label}: {stage}" if label else stage)

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[None]:
        try:
            with self._entered():
                yield
        except (Exception, SystemExit) as error:
            spec = self._spec
            failure = explain(error, self._calls, self._inputs, bool(spec.settings.generate))
            # A turn is several calls, so the number is only known to be reached.
            text = failure.text.replace("at iteration", "at or after iteration")
            if spec.label:  # Each side has its own settings in place of these flags.
                text = re.sub(r"--(arch|input|runtime)\b ?", r"its setting \1=", text)
                text = text.replace("--trust", "its setting trust=on")
            # Its facts are dropped, or the window would offer their cure for the open model.
            facts = {"other_model": spec.label}
            raise Failure(failure.id, spec.named(text), failure.detail, facts) from error


def _without_wrapper(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """Gives the layers their own paths back, if a speed-up put a function around the model."""
    inside = [layer for layer in layers if layer.parent == 0]
    if len(inside) != 1 or layers[0].type != "function":
        return layers
    wrapper, model = layers[0].path, inside[0].path
    renamed = {wrapper: "(speed-ups)", model: wrapper}
    return tuple(
        replace(layer, path=renamed.get(layer.path, layer.path.removeprefix(f"{model}.")))
        for layer in layers
    )
