"""Holds the original model, and builds, checks and times each candidate beside it."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from latencygui.probes.tune.recipe import BENCHMARK, THREADS, Recipe, recipe_id, recipe_settings
from latencygui.probes.tune.result import Candidate, Original
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.checker import NO_GRADIENTS, Check, Checker
from latencygui.probes.tune.worker.plan import GRAPH, Facts
from latencygui.probes.tune.worker.search import Attempt, Baseline, Order
from latencygui.records.errors import Failure, one_line
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.model import Workload
from latencygui.records.settings import Settings
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import Ratio, paired_ratio
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import explain, is_our_fault
from latencygui.worker.loop.inspection import find_sync_sites
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone, speed_up
from latencygui.worker.runtimes.torch.faster_generate import is_refusal
from latencygui.worker.runtimes.torch.fresh_copies import FreshCopies
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.layer_kinds import has_batch_norm, weight_ranks
from latencygui.worker.timing.busy import busy_ms
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.footprint import graph_pools, peak_bytes
from latencygui.worker.timing.rounds import Rounds, Side

SET_UP_CALLS = 3  # torch's own graphs are recorded in the second
LAUNCH_BOUND_SHARE = 0.7  # of the latency, for which the GPU is busy
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 3, 10, 30
PATIENCE_S = 4.0  # for one candidate's rounds
FINAL_TURN_MS = 30.0
MOST_COMPILED = 8  # candidates in one search


class Bench:
    def __init__(self, context: ProbeContext, spec: TuneSpec) -> None:
        self._progress, self._spec = context.progress, spec
        subject = context.load()
        if not subject.model.info.runs_in_torch:
            raise subject.model.info.needs_torch("Tune's speed-ups change a torch model")
        caller = context.prepare(subject, vary_shapes=0, idle_ms=0.0, speedups=())
        torch.set_grad_enabled(bool(context.settings.grad))
        self._device, self._conditions = caller.device, caller.conditions
        self._original = Side(caller)
        self._built: dict[Recipe, Side] = {}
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
        own, feedback = Arguments(*caller.variants[0]), self._original.settings.feedback
        self._checker = Checker(caller.run, own, bool(feedback), self._spec.tolerance)
        self._fresh_copies.drop_unless_needed(
            lambda model: not self._checker.check(caller.with_settings(model).run).reason
        )

    def measure_baseline(self) -> Baseline:
        original, device = self._original, self._device
        self._progress("Timing the original")
        latency_ms, busy = statistics.median(original.turn(100)), None
        if device.info.kind == "cuda":
            if sites := find_sync_sites(original.caller):
                site = sites[0]
                self._waits_at = f"{Path(site.file).name}:{site.line}" if site.file else "in torch"
            elif latency_ms < 100:
                busy = busy_ms(original.caller, 3)
        is_launch_bound = bool(self._waits_at) or (busy or 1e9) < LAUNCH_BOUND_SHARE * latency_ms
        facts, check = self._facts(is_launch_bound), self._checker.summary()
        figures = Original(latency_ms, self._first_call_ms, busy, peak_bytes(original))
        return Baseline(facts, check, figures)

    def attempt(self, order: Order) -> Attempt:
        recipe, leader = Recipe(order.recipe), Recipe(order.leader)
        name = recipe_id(recipe)
        if GRAPH in recipe and self._original.settings.grad:  # its output only seems to have them
            return Attempt(Candidate(name, "rejected", reason=NO_GRADIENTS))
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
        self._progress("Compiling" if compiles(recipe) else "Setting up")
        pools = graph_pools()
        side, speed_up_code, set_up_ms = self._build(recipe)
        self._progress("Checking its output")
        side.caller.restore_all_inputs()
        check = side.within(lambda: self._check(recipe, side))
        code, snippet = self._code_and_snippet(recipe, side, speed_up_code)
        candidate = Candidate(
            recipe_id(recipe),
            "rejected",
            output_error=check.error,
            token_gap=check.token_gap,
            reason=check.reason,
            code=code,
            snippet=snippet,
        )
        if check.reason:
            return Attempt(candidate)
        rounds, ratio = self._compete(side, self._built[leader] if leader else None, is_final)
        own_ms, original_ms = rounds.medians[:2]
        speedup, latency_ms = paired_ratio(original_ms, own_ms), statistics.median(own_ms)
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
            one_off_ms=max(0.0, set_up_ms - SET_UP_CALLS * latency_ms),
        )
        return Attempt(self._with_details(candidate, side, pools), ratio)

    def _check(self, recipe: Recipe, side: Side) -> Check:
        return self._checker.check(side.caller.run)

    def _with_details(self, candidate: Candidate, side: Side, pools: Any) -> Candidate:
        """Adds what is measured after the rounds. `pools` are the graphs' from before its own."""
        return replace(candidate, peak_bytes=peak_bytes(side, pools))

    def _build(self, recipe: Recipe) -> tuple[Side, str, float]:
        """Returns a recipe's side, its code, and the ms to apply it and make its first calls."""
        original, stamps = self._original, []
        settings = recipe_settings(recipe, original.settings)

        def start_clock() -> None:
            self._device.synchronize()
            stamps.append(time.perf_counter())

        start_clock()
        with original.caller.pulse.step():
            call, code = self._speed_up(settings, start_clock)
        if compiles(recipe):
            compile_each_alone(MOST_COMPILED)
        caller = original.caller.with_settings(call, **vars(settings))
        side = self._built[recipe] = self._new_side(caller, recipe)
        side.time_calls(SET_UP_CALLS)
        return side, code, (time.perf_counter() - stamps[-1]) * 1e3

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
        rounds = self._play_rounds([side, self._original, *filter(None, [leader])], is_final)
        return rounds, against_leader(rounds)

    def _play_rounds(
        self, sides: list[Side], is_final: bool, patience_s: float = PATIENCE_S
    ) -> Rounds:
        """Plays until the lead is clear. A final run never stops for that, which would bias it."""
        rounds = Rounds(sides, FINAL_TURN_MS) if is_final else Rounds(sides)
        began = time.monotonic()
        while len(rounds) < MOST_ROUNDS:
            self._progress("Timing")
            rounds.play()
            if len(rounds) < (USUAL_ROUNDS // 2 if is_final else FEWEST_ROUNDS):
                continue
            if time.monotonic() - began > (2 * patience_s if is_final else patience_s):
                break
            ratio = against_leader(rounds)
            may_lead = ratio.verdict == "inconclusive" and ratio.value < 0.99
            is_done = ratio.low > 1.5 or (len(rounds) >= USUAL_ROUNDS and not may_lead)
            if is_done and not is_final:
                break
        return rounds

    def _code_and_snippet(self, recipe: Recipe, side: Side, speed_up_code: str) -> tuple[str, str]:
        """Writes the code that follows the user's own loading, and a script that stands alone."""
        settings, workload = side.settings, side.caller.conditions.workload
        device = self._device.torch_device
        flag = "torch.backends.cudnn.benchmark = True"
        threads = f"torch.set_num_threads({settings.threads})"
        head = ["import torch", "", f"device = torch.device({str(device)!r})"]
        if device.index:
            head.append(f"torch.{device.type}.set_device(device)")
        if self._original.settings.cudnn_benchmark:
            head.append(flag)
        own_settings = [flag] if BENCHMARK in recipe else []
        if any(step.startswith(THREADS) for step in recipe):
            own_settings.append(threads)
        elif device.type == "cpu":
            head.append(threads)
        if workload.returns_unfinished:
            head.append(FINISH_CODE)
        code = "\n\n".join(filter(None, ["\n".join(own_settings), speed_up_code]))
        mode = "enable_grad" if settings.grad else "no_grad"
        call = f"with torch.{mode}():\n    y = {workload.call_code()}\n"
        script = self._script(workload, code, bool(speed_up_code))
        return f"{code}\n", "\n".join([*head, *script, "", call])

    def _script(self, workload: Workload, code: str, is_sped_up: bool) -> list[str]:
        """Returns the lines that leave `model` as what is called."""
        return [workload.setup_code, "", code]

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


def against_leader(rounds: Rounds) -> Ratio:
    """Compares the candidate with the last side, which is the original until one has beaten it."""
    return paired_ratio(rounds.medians[0], rounds.medians[-1])
