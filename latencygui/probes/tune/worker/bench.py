"""Holds the original model, and builds, checks and times each candidate beside it."""

import contextlib
import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from latencygui.probes.tune.recipe import BENCHMARK, Recipe, recipe_id, recipe_settings
from latencygui.probes.tune.result import Candidate, Original
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.checker import NO_GRADIENTS, Check, Checker
from latencygui.probes.tune.worker.competing import against_leader, first_look, play_rounds
from latencygui.probes.tune.worker.orders import Attempt, Baseline, Order
from latencygui.probes.tune.worker.plan import GRAPH, Facts, needs_check
from latencygui.probes.tune.worker.random_weights import rescale_weights
from latencygui.probes.tune.worker.scripts import Scripts
from latencygui.records.errors import Failure, one_line
from latencygui.records.export_code import EXAMPLE_FILE, ONNX, ONNX_FILE
from latencygui.records.settings import Settings
from latencygui.records.source import LIBRARIES, parse_source
from latencygui.records.speedups import compiles, exports
from latencygui.stats.ratio import Ratio, paired_ratio
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import explain, is_our_fault
from latencygui.worker.loop.inspection import find_sync_sites
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.onnx.session import provider_note
from latencygui.worker.runtimes.torch.apply_speedups import (
    build_export,
    compile_each_alone,
    load_export,
    speed_up,
)
from latencygui.worker.runtimes.torch.faster_generate import is_refusal
from latencygui.worker.runtimes.torch.fresh_copies import FreshCopies
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.layer_kinds import (
    has_batch_norm,
    has_int8_layers,
    weight_ranks,
)
from latencygui.worker.timing.busy import busy_ms
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.footprint import graph_pools, peak_bytes
from latencygui.worker.timing.rounds import SLOW_CALL_MS, Rounds, Side
from latencygui.worker.timing.trial_call import trial_call

SET_UP_CALLS = 3  # torch's own graphs are recorded in the second
LAUNCH_BOUND_SHARE = 0.7  # of the latency, for which the GPU is busy
MOST_COMPILED = 8  # candidates in one search
MANY_WAITS = 3  # lines; transformers has one or two, which a capture skips


@dataclass(frozen=True)
class Applied:
    side: Side
    scripts: Scripts
    build_ms: float | None  # if it was exported just now
    set_up_ms: list[float]  # applying it, and then each of its first calls


class Bench:
    def __init__(self, context: ProbeContext, spec: TuneSpec) -> None:
        self._progress, self._spec = context.progress, spec
        subject = context.load()
        if not subject.model.info.shows_its_parts:
            raise subject.model.info.needs_torch("Tune's speed-ups change a torch model")
        caller = context.prepare(subject, vary_shapes=0, idle_ms=0.0, speedups=())
        torch.set_grad_enabled(bool(context.settings.grad))
        self._device, self._conditions = caller.device, caller.conditions
        self._original = Side(caller)
        self._built: dict[Recipe, Side] = {}
        self._folder = Path()  # of the latest order
        self._cannot_check = ""  # why, if the original's output shows nothing
        self._has_rescaled = False
        self._waits_at: str | None = None  # the line at which the model waits for the GPU
        self._progress("Timing the original")
        try:
            self._study_original(caller)
        except (Exception, SystemExit) as error:
            calls = 0 if self._original.call_ms is None else 1
            inputs = describe_inputs(self._conditions.workload.inputs)
            raise explain(error, calls, inputs) from error

    def _study_original(self, caller: Caller) -> None:
        """Makes its first calls, and keeps what the candidates are checked against."""
        self._fresh_copies = FreshCopies(caller.model)
        self._first_call_ms = self._original.time_calls(1)[0]
        self._original.time_calls(SET_UP_CALLS)
        self._progress("Computing the original's outputs")
        caller.restore_all_inputs()
        self._checker = self._make_checker(caller)
        if fault := self._checker.why_uninformative:
            self._cannot_check = (
                f"It cannot be checked: on every input that was tried, the model's output {fault}. "
                "Give it trained weights, or a real input with --input."
            )
        self._fresh_copies.drop_unless_needed(
            lambda model: not self._checker.check(caller.with_settings(model).run).reason
        )

    def _make_checker(self, caller: Caller) -> Checker:
        """Rescales a library's random weights first, if no check could fail with them."""
        own, feedback = Arguments(*caller.variants[0]), bool(self._original.settings.feedback)
        checker = Checker(caller.run, own, feedback, self._spec.tolerance)
        info = self._conditions.model
        is_untrained = info.random_weights and parse_source(info.source).kind in LIBRARIES
        # A detector that found nothing would then find much, and so do other work.
        if not (checker.why_uninformative and is_untrained) or checker.has_empty_output:
            return checker
        rescale_weights(caller.model, lambda: trial_call(caller.run, own))
        self._has_rescaled = True
        return Checker(caller.run, own, feedback, self._spec.tolerance)

    def measure_baseline(self) -> Baseline:
        original, device = self._original, self._device
        self._progress("Timing the original")
        latency_ms, busy, waits = statistics.median(original.turn(100)), None, 0
        if device.info.kind == "cuda":
            if sites := find_sync_sites(original.caller):
                site, waits = sites[0], len(sites)
                self._waits_at = f"{Path(site.file).name}:{site.line}" if site.file else "in torch"
            elif latency_ms < 100:
                busy = busy_ms(original.caller, 3)
        is_launch_bound = bool(self._waits_at) or (busy or 1e9) < LAUNCH_BOUND_SHARE * latency_ms
        facts = replace(
            self._facts(is_launch_bound),
            is_slow=latency_ms > SLOW_CALL_MS,
            waits_often=waits >= MANY_WAITS,
        )
        figures = Original(latency_ms, self._first_call_ms, busy, peak_bytes(original))
        check = replace(self._checker.summary(), weights_rescaled=self._has_rescaled)
        return Baseline(facts, check, figures)

    def attempt(self, order: Order) -> Attempt:
        recipe, leader = Recipe(order.recipe), Recipe(order.leader)
        name, self._folder = recipe_id(recipe), Path(order.folder)
        # A graph's output only seems to have gradients, and an export is not worth building.
        if (GRAPH in recipe or exports(recipe)) and self._original.settings.grad:
            return Attempt(Candidate(name, "rejected", reason=NO_GRADIENTS))
        if self._cannot_check and needs_check(recipe):
            return Attempt(Candidate(name, "rejected", reason=self._cannot_check))
        try:
            self._keep_only(leader)
            if leader and leader not in self._built:  # the bench that held it was lost
                self._progress("Setting up the best so far again")
                self._build(leader)
            return self._measure(recipe, leader, order.is_final)
        except (Exception, SystemExit) as error:
            cause = error.__cause__ if isinstance(error, Failure) and error.__cause__ else error
            if is_refusal(cause):
                return Attempt(Candidate(name, "rejected", reason=str(cause)))
            if is_our_fault(error):
                raise
            if exports(recipe):  # Its own failures have the cure, such as what to install.
                cause = error
            reason = cause.text if isinstance(cause, Failure) else one_line(cause)
        candidate = Candidate(name, "failed", reason=reason)
        # Only a capture can tell: transformers waits in a usual call, and not while it is captured.
        if recipe == {GRAPH} and self._waits_at:
            reason = (
                f"The model waits for a value from the GPU ({self._waits_at}). A graph cannot "
                "wait, and would freeze whatever depends on that value."
            )
            candidate = Candidate(name, "rejected", reason=reason)
        # A capture that broke off leaves the allocator and the generator in a bad state.
        return Attempt(candidate, needs_new_bench=GRAPH in recipe or not self._is_healthy())

    def _measure(self, recipe: Recipe, leader: Recipe, is_final: bool) -> Attempt:
        pools, applied = graph_pools(), self._build(recipe)
        side, scripts = applied.side, applied.scripts
        if not is_final and (reason := self._first_look(recipe, leader, applied)):
            return Attempt(Candidate(recipe_id(recipe), "dropped", reason=reason))
        self._progress("Checking its output")
        side.caller.restore_all_inputs()
        check = side.within(lambda: self._check(recipe, side))
        candidate = Candidate(
            recipe_id(recipe),
            "rejected",
            output_error=check.error,
            token_gap=check.token_gap,
            reason=check.reason,
            code=scripts.to_paste(),
            snippet=scripts.snippet(),
        )
        if check.reason:
            return Attempt(candidate)
        rounds, ratio = self._compete(side, self._built[leader] if leader else None, is_final)
        own_ms, original_ms = rounds.medians[:2]
        speedup, latency_ms = paired_ratio(original_ms, own_ms), statistics.median(own_ms)
        load_ms = max(0.0, sum(applied.set_up_ms) - len(applied.set_up_ms[1:]) * latency_ms)
        candidate = replace(
            candidate,
            outcome="accepted",
            accepted=True,
            speedup=speedup.value,
            low=speedup.low,
            high=speedup.high,
            verdict=speedup.inverse().verdict,
            latency_ms=latency_ms,
            original_ms=statistics.median(original_ms),
            rounds=len(rounds),
            paging=rounds.usage[0].paging,
            original_paging=rounds.usage[1].paging,
            one_off_ms=load_ms + (applied.build_ms or 0),
            build_ms=applied.build_ms,
            load_ms=load_ms if exports(recipe) else None,
        )
        folder, files = self._folder / candidate.id, None
        if ONNX in recipe:
            note = provider_note(folder / ONNX_FILE, self._device.torch_device)
            candidate = replace(candidate, note=note)
        if is_final and self._spec.sends_files:
            with contextlib.suppress(OSError):  # The figures hold, and the lack is reported.
                files = scripts.write_folder(folder)
        return Attempt(self._with_details(candidate, side, pools), ratio, files=files)

    def _first_look(self, recipe: Recipe, leader: Recipe, applied: Applied) -> str | None:
        """Returns why to drop a candidate whose whole trial would take too much of the budget."""
        # A single step that beats the original may yet be combined with the leader.
        is_combined = bool(leader) and len(recipe) > 1
        rival = (self._built[leader], "leader") if is_combined else (self._original, "original")
        return first_look(min(applied.set_up_ms[1:]), *rival, self._spec.budget_s)

    def _check(self, recipe: Recipe, side: Side) -> Check:
        return self._checker.check(side.caller.run)

    def _with_details(self, candidate: Candidate, side: Side, pools: Any) -> Candidate:
        """Adds what is measured after the rounds. `pools` are the graphs' from before its own."""
        return replace(candidate, peak_bytes=peak_bytes(side, pools))

    def _build(self, recipe: Recipe) -> Applied:
        """Applies a recipe, and makes its first calls."""
        original, stamps, device = self._original, [], self._device.torch_device
        settings = recipe_settings(recipe, original.settings)
        folder = self._folder / recipe_id(recipe)
        is_due = exports(recipe) and not (folder / EXAMPLE_FILE).exists()
        build_ms = self._export(settings, folder) if is_due else None
        self._progress("Compiling" if compiles(recipe) else "Setting up")

        def start_clock() -> None:
            self._device.synchronize()
            stamps.append(time.perf_counter())

        start_clock()
        with original.caller.pulse.step():
            if exports(recipe):
                dtype = self._conditions.workload.dtype
                call, code = load_export(settings.speedups, device, dtype, folder)
            else:
                call, code = self._speed_up(settings, start_clock)
        if compiles(recipe):
            compile_each_alone(MOST_COMPILED)
        caller = original.caller.with_settings(call, **vars(settings))
        side = self._built[recipe] = self._new_side(caller, recipe)
        times = side.time_calls(2)
        if times[1] < SLOW_CALL_MS or compiles(recipe):
            times += side.time_calls(SET_UP_CALLS - 2)
        apply_ms = (time.perf_counter() - stamps[-1]) * 1e3 - sum(times)
        scripts = Scripts(recipe, side.caller.conditions, device, code)
        return Applied(side, scripts, build_ms, [apply_ms, *times])

    def _export(self, settings: Settings, folder: Path) -> float:
        """Builds an export under the settings that it will run with, and returns the ms."""
        self._progress("Building")
        caller, dtype = self._original.caller, self._conditions.workload.dtype
        model, inputs = self._fresh_copies.model(), Arguments(*caller.variants[0])
        names, device, began = settings.speedups, self._device.torch_device, time.perf_counter()
        with caller.pulse.step():
            builder = Side(caller.with_settings(**vars(settings)))
            builder.within(lambda: build_export(model, inputs, names, device, dtype, folder))
        return (time.perf_counter() - began) * 1e3

    def _speed_up(self, settings: Settings, on_copied: Callable[[], None]) -> tuple[Any, str]:
        model, dtype = self._fresh_copies.model(), self._conditions.workload.dtype
        on_copied()
        if not settings.speedups:
            return model, ""
        return speed_up(model, settings.speedups, self._device.torch_device, dtype, on_copied)

    def _new_side(self, caller: Caller, recipe: Recipe) -> Side:
        return Side(caller, BENCHMARK in recipe)

    def _compete(self, side: Side, leader: Side | None, is_final: bool) -> tuple[Rounds, Ratio]:
        """Returns rounds that begin with the side and the original, and its ratio to the leader."""
        sides = [side, self._original, *filter(None, [leader])]
        rounds = play_rounds(sides, self._progress, is_final)
        return rounds, against_leader(rounds)

    def _facts(self, is_launch_bound: bool) -> Facts:
        model, settings = self._original.caller.model, self._original.settings
        kind, ranks = self._device.info.kind, weight_ranks(model)
        return Facts(
            device=kind,
            dtype=settings.dtype or "float32",
            is_module=ranks is not None,
            has_convolution=ranks is None or bool(ranks & {3, 4, 5}),
            has_images=ranks is not None and 4 in ranks and 5 not in ranks,
            has_batch_norm=has_batch_norm(model),
            has_tf32=kind == "cuda" and torch.cuda.get_device_capability()[0] >= 8,
            is_launch_bound=is_launch_bound,
            cudnn_benchmark=bool(settings.cudnn_benchmark),
            threads=settings.threads or 1,
            cores=self._conditions.cores or 1,
            has_int8_layers=has_int8_layers(model),
        )

    def _keep_only(self, leader: Recipe) -> None:
        for recipe in self._built.keys() - {leader}:
            self._built.pop(recipe).close()
        gc.collect()
        self._device.empty_cache()

    def _is_healthy(self) -> bool:
        try:
            self._original.time_calls(1)
        except Exception:
            return False
        return True
