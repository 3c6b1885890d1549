"""Holds the original model, and builds, checks and times each candidate beside it."""

import gc
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from latencygui.probes.tune.spec import BENCHMARK, THREADS, Recipe, changes
from latencygui.probes.tune.worker.checking import NO_GRADIENTS, Checker
from latencygui.probes.tune.worker.fresh_model import FreshModel
from latencygui.probes.tune.worker.plan import GRAPH, Facts
from latencygui.records.errors import Failure, one_line
from latencygui.records.finishing import FINISH_CODE
from latencygui.records.plain import to_plain
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import Ratio, paired_ratio
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import explain, is_our_fault
from latencygui.worker.loop.inspection import find_sync_sites
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.runtimes.torch.apply_speedups import compile_each_alone, speed_up
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.timing.busy import busy_ms
from latencygui.worker.timing.footprint import graph_pools, peak_bytes
from latencygui.worker.timing.rounds import Rounds, Side

SET_UP_CALLS = 3  # torch's own graphs are recorded in the second
LAUNCH_BOUND_SHARE = 0.7  # of the latency, for which the GPU is busy
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 3, 10, 30
PATIENCE_S = 4.0  # for one candidate's rounds
FINAL_TURN_MS = 30.0
MOST_COMPILED = 8  # candidates in one search


def serve(context: ProbeContext) -> dict[str, Any]:
    bench = Bench(context)
    context.publish(bench.describe())
    for command in context.commands:
        recipe, leader = Recipe(command["recipe"]), Recipe(command["leader"])
        context.publish(bench.attempt(recipe, leader, command["is_final"]))
    return {}


class Bench:
    def __init__(self, context: ProbeContext) -> None:
        self._progress = context.progress
        caller = context.prepare(context.load(), vary_shapes=0, idle_ms=0.0, speedups=())
        torch.set_grad_enabled(context.settings.grad)
        self._device, self._conditions = caller.device, caller.conditions
        self._original = Side(caller)
        self._built: dict[Recipe, Side] = {}
        self._waits_at: str | None = None
        self._progress("Timing the original")
        self._fresh_model = FreshModel(caller.model)
        try:
            self._first_call_ms = self._original.time_calls(1)[0]
            self._original.time_calls(SET_UP_CALLS)
            self._progress("Computing the original's outputs")
            feedback, tolerance = self._original.settings.feedback, context.options["tolerance"]
            caller.restore_all_inputs()
            own = Arguments(*caller.variants[0])
            self._checker = Checker(caller.run, own, bool(feedback), tolerance)
            self._fresh_model.settle(
                lambda model: not self._checker.check(caller.with_settings(model).run).reason
            )
        except (Exception, SystemExit) as error:
            calls = 0 if self._original.call_ms is None else 1
            raise explain(
                error, calls, describe_inputs(self._conditions.workload.inputs)
            ) from error

    def describe(self) -> dict[str, Any]:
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
        return {
            "facts": to_plain(self._facts(is_launch_bound)),
            "check": self._checker.description,
            "original": {
                "latency_ms": latency_ms,
                "first_call_ms": self._first_call_ms,
                "busy_ms": busy,
                "peak_bytes": peak_bytes(original),
            },
        }

    def attempt(self, recipe: Recipe, leader: Recipe, is_final: bool) -> dict[str, Any]:
        if GRAPH in recipe and self._original.settings.grad:  # its output only seems to have them
            return {"outcome": "rejected", "reason": NO_GRADIENTS}
        try:
            self._keep_only(leader)
            if leader and leader not in self._built:  # the bench that held it was lost
                self._progress("Setting up the best so far again")
                self._build(leader)
            return self._measure(recipe, leader, is_final)
        except (Exception, SystemExit) as error:
            if is_our_fault(error):
                raise
            cause = error.__cause__ if isinstance(error, Failure) and error.__cause__ else error
            reason = cause.text if isinstance(cause, Failure) else one_line(cause)
        # A capture that broke off leaves the allocator and the generator in a bad state.
        is_spent = GRAPH in recipe or not self._is_healthy()
        # Only a capture can tell: transformers waits in a usual call, and not while it is captured.
        if recipe == {GRAPH} and self._waits_at:
            reason = (
                f"The model waits for a value from the GPU ({self._waits_at}). A graph cannot "
                "wait, and would freeze whatever depends on that value."
            )
            return {"outcome": "rejected", "reason": reason, "is_spent": is_spent}
        return {"outcome": "failed", "reason": reason, "is_spent": is_spent}

    def _measure(self, recipe: Recipe, leader: Recipe, is_final: bool) -> dict[str, Any]:
        self._progress("Compiling" if compiles(recipe) else "Setting up")
        pools = graph_pools()
        side, code, set_up_ms = self._build(recipe)
        self._progress("Checking its output")
        side.caller.restore_all_inputs()
        check = side.within(lambda: self._checker.check(side.caller.run))
        row = {
            "output_error": check.error,
            "reason": check.reason,
            **self._code(recipe, side, code),
        }
        if check.reason:
            return {**row, "outcome": "rejected"}
        rounds = self._play(
            [side, self._original, *filter(None, [self._built.get(leader)])], is_final
        )
        mine, original = rounds.medians[:2]
        speedup, latency_ms = paired_ratio(original, mine), statistics.median(mine)
        paging, original_paging = (u.paging and to_plain(u.paging) for u in rounds.usage[:2])
        return {
            **row,
            "outcome": "accepted",
            "speedup": speedup.value,
            "low": speedup.low,
            "high": speedup.high,
            "verdict": speedup.inverse().verdict,
            "latency_ms": latency_ms,
            "original_ms": statistics.median(original),
            "rounds": len(rounds),
            "paging": paging,
            "original_paging": original_paging,
            "one_off_ms": max(0.0, set_up_ms - SET_UP_CALLS * latency_ms),
            "peak_bytes": peak_bytes(side, pools),
            "against_leader": to_plain(_against_leader(rounds)),
        }

    def _build(self, recipe: Recipe) -> tuple[Side, str, float]:
        """Also gives its code, and the ms from applying it to the end of its first calls."""
        original, stamps = self._original, []
        changed = changes(recipe, original.settings)
        call, code, workload = self._fresh_model.model(), "", self._conditions.workload

        def start_clock() -> None:
            self._device.synchronize()
            stamps.append(time.perf_counter())

        start_clock()
        if names := changed["speedups"]:
            with original.caller.pulse.step():
                where = self._device.torch_device
                call, code = speed_up(call, names, where, workload.dtype, start_clock)
        if compiles(recipe):
            compile_each_alone(MOST_COMPILED)
        caller = original.caller.with_settings(call, **changed)
        side = self._built[recipe] = Side(caller, BENCHMARK in recipe)
        side.time_calls(SET_UP_CALLS)
        return side, code, (time.perf_counter() - stamps[-1]) * 1e3

    def _play(self, sides: list[Side], is_final: bool) -> Rounds:
        """The final count of rounds does not depend on what they show, which would bias it."""
        rounds = Rounds(sides, FINAL_TURN_MS) if is_final else Rounds(sides)
        began = time.monotonic()
        while len(rounds) < MOST_ROUNDS:
            self._progress("Timing")
            rounds.play()
            if len(rounds) < (USUAL_ROUNDS // 2 if is_final else FEWEST_ROUNDS):
                continue
            if time.monotonic() - began > PATIENCE_S * (1 + is_final):
                break
            ratio = _against_leader(rounds)
            may_lead = ratio.verdict == "inconclusive" and ratio.value < 0.99
            is_done = ratio.low > 1.5 or (len(rounds) >= USUAL_ROUNDS and not may_lead)
            if is_done and not is_final:
                break
        return rounds

    def _code(self, recipe: Recipe, side: Side, speed_up_code: str) -> dict[str, str]:
        """`code` follows the user's own loading; `snippet` stands alone."""
        settings, workload = side.settings, side.caller.conditions.workload
        flag, threads = (
            "torch.backends.cudnn.benchmark = True",
            f"torch.set_num_threads({settings.threads})",
        )
        sets_threads = any(step.startswith(THREADS) for step in recipe)
        lines = [flag] * (BENCHMARK in recipe) + [threads] * sets_threads
        code = "\n\n".join(filter(None, ["\n".join(lines), speed_up_code]))
        device = self._device.torch_device
        head = ["import torch", "", f"device = torch.device({str(device)!r})"]
        head += [f"torch.{device.type}.set_device(device)"] * bool(device.index)
        head += [flag] * self._original.settings.cudnn_benchmark
        head += [threads] * (device.type == "cpu" and not sets_threads)
        mode = "enable_grad" if settings.grad else "no_grad"
        call = f"with torch.{mode}():\n    y = {workload.call_code()}\n"
        head += [FINISH_CODE] if workload.returns_unfinished else []
        snippet = "\n".join([*head, workload.setup_code, "", code, "", call])
        return {"code": f"{code}\n", "snippet": snippet}

    def _facts(self, is_launch_bound: bool) -> Facts:
        model, settings = self._original.caller.model, self._original.settings
        parts = list(model.modules()) if isinstance(model, nn.Module) else []
        ranks = {weight.ndim for part in parts for weight in part.parameters(recurse=False)}
        kind = self._device.info.kind
        return Facts(
            device=kind,
            dtype=settings.dtype or "float32",
            is_module=isinstance(model, nn.Module),
            has_convolution=not parts or bool(ranks & {3, 4, 5}),
            has_images=4 in ranks and 5 not in ranks,
            has_batch_norm=any(isinstance(part, nn.modules.batchnorm._BatchNorm) for part in parts),
            has_tf32=kind == "cuda" and torch.cuda.get_device_capability()[0] >= 8,
            is_launch_bound=is_launch_bound,
            cudnn_benchmark=settings.cudnn_benchmark,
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


def _against_leader(rounds: Rounds) -> Ratio:
    """The last side leads: the original, until a candidate has beaten it."""
    return paired_ratio(rounds.medians[0], rounds.medians[-1])
