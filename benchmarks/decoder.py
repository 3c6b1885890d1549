"""Times Tune's decoders against generate() and transformers' own static cache, on a GPU.

    python benchmarks/decoder.py [--no-compile] [--command] [--budget SECONDS] [SHAPE...]

To save each shape's start-up, Tune's plan and bench run in this process, and "found after" adds
the time that importing took. With --command, `latencygui tune` itself searches. A new process times
each winner's script. Compiling is for the first shape. It comes last, since it would slow a search,
in processes of their own, which are then timed in turns.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

BEGAN = time.monotonic()
ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from latencygui.probes.tune.recipe import Recipe, recipe_id  # noqa: E402
from latencygui.probes.tune.result import Candidate, from_json  # noqa: E402

SHAPES, PROMPT_TOKENS = ("llama", "qwen2", "gpt2"), 128
LEAST_SPEEDUP, FOUND_WITHIN_S, LEAST_OVER_STATIC, ALONE_WITHIN = 4, 60, 1.3, 0.15
STATIC, TURNS, REQUESTS = 'cache_implementation="static"', 3, 9


def source(shape: str) -> str:
    return f"{ROOT}/benchmarks/decoder_subjects.py:{shape}"


def say(text: str) -> None:
    print(f"[{time.monotonic() - BEGAN:5.1f} s] {text}", flush=True)


def judge(target: str, is_met: bool) -> bool:
    say(f"  {target}: {'met' if is_met else 'MISSED'}")
    return is_met


def import_libraries() -> Any:
    import torch
    import transformers.models.llama.modeling_llama

    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    return torch


class Other:
    """Starts a process that imports torch at once, and then sets up and times one decoder."""

    def __init__(self, cache: str) -> None:
        words, pipe = [sys.executable, __file__, "--serve"], subprocess.PIPE
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=environment)

    def send(self, **order: Any) -> None:
        print(json.dumps(order), file=self._process.stdin, flush=True)

    def answer(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise SystemExit("A decoder's process failed, as it says above.")
        return dict(json.loads(line))

    def time(self) -> dict[str, Any]:
        self.send()
        return self.answer()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def serve() -> None:
    """Reads an order, answers when it is set up, and then times requests for each further line."""
    answers, sys.stdout = sys.stdout, sys.stderr
    torch = import_libraries()
    from latencygui.worker.devices import open_device
    from latencygui.worker.timing.token_timer import token_clock

    device = open_device(None)
    torch.ones(1, device=device.torch_device)  # This starts the device while we wait.
    order = json.loads(input())
    request, facts = (pasted if "snippet" in order else compiled)(torch, order)
    print(json.dumps(facts), file=answers, flush=True)
    clock = token_clock(device)
    clock.install()
    for _ in sys.stdin:
        times = []
        for number in range(REQUESTS):
            device.synchronize()
            began = time.perf_counter()
            clock.begin(number)
            request()
            clock.end()
            device.synchronize()
            times.append((time.perf_counter() - began) * 1e3)
        token_ms = statistics.median(ms for each in clock.take() for ms in each.cost_ms[1:])
        found = {"request_ms": statistics.median(times), "token_ms": token_ms}
        print(json.dumps(found), file=answers, flush=True)


def pasted(torch: Any, order: dict[str, Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
    variables: dict[str, Any] = {"__name__": "__main__"}
    exec(order["snippet"], variables)
    call = compile(order["snippet"].strip().splitlines()[-1].strip(), "<snippet>", "exec")
    return lambda: exec(call, variables), {}


def compiled(torch: Any, order: dict[str, Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
    from benchmarks import decoder_subjects
    from latencygui.probes.tune.worker.token_checker import TokenChecker
    from latencygui.worker.runtimes.torch.faster_generate import speed_up_generate

    model, names = getattr(decoder_subjects, order["shape"])(), order["speedups"]
    ids = torch.randint(model.config.vocab_size, (1, PROMPT_TOKENS), device=model.device)
    own = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "pad_token_id": 0}
    own |= {"min_new_tokens": order["tokens"], "max_new_tokens": order["tokens"]}
    began = time.monotonic()
    generate: Any = functools.partial(model.generate, cache_implementation="static")
    if names:
        generate = speed_up_generate(model, names, model.device)[0]
    for _ in range(2):
        generate(**own)
    facts: dict[str, Any] = {"set_up_s": time.monotonic() - began}
    if names:
        torch.backends.cuda.enable_cudnn_sdp(False)  # The original would plan each length.
        checker = TokenChecker(model, model.generate, own, None)
        facts |= vars(checker.check(generate, model.dtype, other_batch=False))
        torch.backends.cuda.enable_cudnn_sdp(True)
    return lambda: generate(**own), facts


def search_here(
    shape: str, tokens: int, budget_s: float, import_s: float
) -> Iterator[tuple[Candidate, bool]]:
    """Yields each candidate, and whether it took the lead."""
    from dataclasses import replace

    from latencygui.probes.tune.spec import TuneSpec
    from latencygui.probes.tune.worker.orders import Order
    from latencygui.probes.tune.worker.plan import Standing
    from latencygui.probes.tune.worker.request_bench import RequestBench
    from latencygui.probes.tune.worker.request_plan import request_recipes
    from latencygui.probes.tune.worker.search import takes_the_lead
    from latencygui.protocol import ring
    from latencygui.records.model import ModelRequest
    from latencygui.records.settings import Settings
    from latencygui.worker.probing.context import ProbeContext

    began, standing = time.monotonic() - import_s, Standing()
    settings = Settings(generate=tokens, prompt_tokens=PROMPT_TOKENS)
    counters = ring.Ring(bytearray(ring.SIZE_BYTES))
    request = ModelRequest(source(shape))
    context = ProbeContext(request, settings, {}, counters, lambda message: None, iter(()))
    bench = RequestBench(context, TuneSpec())
    baseline = bench.measure_baseline()
    say(f"{shape}: generate() {baseline.original}")
    deadline = time.monotonic() + budget_s
    for recipe in request_recipes(baseline.facts, standing, may_compile=False):
        if standing.leader and time.monotonic() > deadline:
            break
        if standing.leader and recipe == {"static-cache"}:
            continue  # It is there for the table, and takes as long as the original.
        attempt = bench.attempt(Order(tuple(recipe), tuple(standing.leader), False))
        standing.outcomes[recipe] = attempt.candidate.outcome
        if leads := takes_the_lead(recipe, standing.leader, attempt):
            standing.leaders.append(recipe)
        yield replace(attempt.candidate, found_after_s=time.monotonic() - began), leads
    bench.close()


def search_by_command(shape: str, tokens: int, budget_s: float) -> Iterator[tuple[Candidate, bool]]:
    words = [sys.executable, "-m", "latencygui", "tune", source(shape), "--no-compile", "--json"]
    words += ["--generate", str(tokens), "--prompt-tokens", str(PROMPT_TOKENS)]
    words += ["--budget", str(budget_s)]
    tune = from_json(json.loads(subprocess.check_output(words, cwd=ROOT)))
    say(f"{shape}: generate() {tune.original}")
    return ((each, each.id == tune.best) for each in tune.candidates)


def find_winner(found: Iterator[tuple[Candidate, bool]]) -> Any:
    winner = None
    for each, leads in found:
        if each.reason or not each.token_ms:
            say(f"  {each.id}: {each.outcome}. {each.reason}")
            continue
        winner = each if leads else winner
        say(
            f"{'*' if leads else ' '} {each.id}: {each.speedup:.2f}x, a token "
            f"{each.token_ms:.3f} ms against {each.original_token_ms:.2f}, "
            f"{each.times_floor:.2f}x the floor; error {each.output_error:.2g}, "
            f"gap {each.token_gap:.2g}; found after {each.found_after_s:.0f} s"
        )
    if winner is None:
        raise SystemExit("Nothing was faster than generate().")
    return winner


def judge_winner(winner: Any, other: Other) -> list[bool]:
    other.send(snippet=winner.snippet)
    other.answer()
    alone = other.time()
    other.close()
    say(
        f"  pasted: a request {alone['request_ms']:.1f} ms for {winner.latency_ms:.1f}, "
        f"a token {alone['token_ms']:.3f} ms for {winner.token_ms:.3f}"
    )
    apart = abs(alone["request_ms"] / winner.latency_ms - 1)
    return [
        judge(f"at least {LEAST_SPEEDUP}x", winner.speedup >= LEAST_SPEEDUP),
        judge(f"found within {FOUND_WITHIN_S} s", winner.found_after_s <= FOUND_WITHIN_S),
        judge(f"pasted within {ALONE_WITHIN:.0%}", apart <= ALONE_WITHIN),
    ]


def judge_compiled(sides: dict[str, Other], floor_ms: float) -> list[bool]:
    facts = {name: other.answer() for name, other in sides.items()}
    turns = [{name: other.time() for name, other in sides.items()} for _ in range(TURNS)]
    ms = {}
    for name in sides:
        ms[name], token_ms = (
            statistics.median(turn[name][key] for turn in turns)
            for key in ("request_ms", "token_ms")
        )
        say(
            f"{name}: a request {ms[name]:.1f} ms, a token {token_ms:.3f} ms, "
            f"{token_ms / floor_ms:.2f}x the floor; {facts[name]}"
        )
    right = [ms[name] for name in sides if name != STATIC and not facts[name]["reason"]]
    over = ms[STATIC] / min(right, default=float("inf"))
    return [judge(f"{over:.2f}x {STATIC}, for {LEAST_OVER_STATIC}", over >= LEAST_OVER_STATIC)]


def measure(arguments: argparse.Namespace, start: Callable[[], Other]) -> list[bool]:
    shapes, tokens = arguments.shapes, arguments.tokens
    modes = ["compile", *(["compile-max-autotune"] if arguments.max_autotune else [])]
    compiling = [STATIC, *modes] if arguments.compile else []
    waiting = {name: start() for name in (*shapes, *compiling)}
    torch = import_libraries()
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    say(f"{device}, torch {torch.__version__}")
    import_s, winners, met = time.monotonic() - BEGAN, [], []
    for shape in shapes:
        if arguments.command:
            winners.append(find_winner(search_by_command(shape, tokens, arguments.budget)))
        else:
            winners.append(find_winner(search_here(shape, tokens, arguments.budget, import_s)))
        met += judge_winner(winners[-1], waiting[shape])
    if not compiling:
        return met
    first, sides = winners[0], {}
    steps = Recipe(each for each in first.id.split("+") if not each.startswith("threads"))
    for mode in compiling:
        name = mode if mode == STATIC else recipe_id(steps - {"inference-mode"} | {mode})
        speedups = [] if mode == STATIC else name.split("+")
        sides[name] = waiting[mode]
        sides[name].send(shape=shapes[0], tokens=tokens, speedups=speedups)
    return met + judge_compiled(sides, first.token_ms / first.times_floor)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="*", default=SHAPES, metavar="SHAPE", help=f"{', '.join(SHAPES)} or tiny")
    add("--tokens", type=int, default=32, help="new ones in a request (32)")
    add("--budget", type=float, default=30, help="seconds to search each loaded shape (30)")
    add("--compile", action=argparse.BooleanOptionalAction, default=True)
    add("--max-autotune", action="store_true", help="also compile in that mode")
    add("--command", action="store_true", help="search with `latencygui tune` itself")
    add("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve()
        return 0
    others: list[Other] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:

        def start() -> Other:
            others.append(Other(f"{folder}/{len(others)}"))
            return others[-1]

        try:
            return int(not all(measure(arguments, start)))
        finally:
            for other in others:
                other.close()


if __name__ == "__main__":
    sys.exit(main())
