"""Chooses the recipe to try next, given what the model is and how the earlier ones did."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from latencygui.probes.tune.recipe import BENCHMARK, THREADS, Recipe
from latencygui.probes.tune.result import Outcome
from latencygui.records.export_code import ONNX, PACKAGE
from latencygui.records.speedups import EXPORTABLE, SPEEDUPS, compiles, exports, rivals

GRAPH, INFERENCE, LAYOUT, FOLD = "cuda-graph", "inference-mode", "channels-last", "fold-bn"
PRECISIONS = ("fp16", "autocast-fp16", "tf32", "bf16", "autocast-bf16", "fp32")  # likeliest first


@dataclass(frozen=True)
class Decoder:
    attention: str  # transformers' name for its implementation
    has_sdpa: bool
    shares_keys: bool  # among several heads
    has_layers_to_fuse: bool


@dataclass(frozen=True)
class Facts:
    device: str  # its kind
    dtype: str = "float32"
    is_module: bool = True
    has_convolution: bool = False  # of any rank
    has_images: bool = False  # convolutions in two dimensions, and none in three
    has_batch_norm: bool = False
    has_tf32: bool = False
    is_launch_bound: bool = False
    cudnn_benchmark: bool = False
    threads: int = 1
    cores: int = 1
    has_int8_layers: bool = False
    is_slow: bool = False  # so each candidate costs seconds
    waits_often: bool = False  # for the GPU, as a detector does
    decoder: Decoder | None = None  # if it generates


@dataclass
class Standing:
    outcomes: dict[Recipe, Outcome] = field(default_factory=dict)
    leaders: list[Recipe] = field(default_factory=list)  # each beat the one before
    far_slower: set[Recipe] = field(default_factory=set)  # than the original

    @property
    def leader(self) -> Recipe:
        return self.leaders[-1] if self.leaders else Recipe()

    @property
    def torch_leader(self) -> Recipe:
        """Returns the best that is no export, since only that can take further steps."""
        return next((each for each in reversed(self.leaders) if not exports(each)), Recipe())

    def works(self, step: str) -> bool:
        """Tells whether a step is worth combining, from its trial alone or else with others."""
        if alone := self.outcomes.get(Recipe([step])):
            return alone == "accepted" and Recipe([step]) not in self.far_slower
        return any(step in each and how == "accepted" for each, how in self.outcomes.items())


def recipes(facts: Facts, standing: Standing, may_compile: bool) -> Iterator[Recipe]:
    """Yields the recipes to try. The caller updates `standing` before it asks for the next."""
    quick, slow = _single_steps(facts)
    # On a CPU that emulates them, one slow call in 16 bits takes longer than an export.
    halves = [step for step in slow if "16" in step and facts.device == "cpu" and facts.is_slow]
    slow = [step for step in slow if step not in halves]
    stages = [
        _first_steps(quick, standing),
        _combinations(standing),
        (standing.leader | {step} for step in slow if step == BENCHMARK),
        _singles(quick + slow, standing),
        _improve_leader(standing),
        # What follows takes long to set up, and so must leave none of the above without time.
        _exported(ONNX, standing, facts),
        _singles(halves, standing),
        _with_compiling(standing, facts) if may_compile else iter(()),
    ]
    for stage in stages:
        yield from (recipe for recipe in stage if recipe and recipe not in standing.outcomes)


def _single_steps(facts: Facts) -> tuple[list[str], list[str]]:
    """Returns the steps to try at once, and those that are slow to set up or seldom win."""
    on_gpu, is_single = facts.device == "cuda", facts.dtype == "float32"
    prefix = "" if facts.is_module else "autocast-"
    fp16, bf16 = ([f"{prefix}{name}"] if is_single else [] for name in ("fp16", "bf16"))
    fp32 = ["fp32"] if facts.is_module and not is_single else []
    layout = [LAYOUT] if facts.has_images else []
    folding = [FOLD] if facts.has_batch_norm and facts.has_convolution else []
    if facts.device == "cpu":
        threads = thread_steps(facts)
        is_oversubscribed = facts.threads > facts.cores
        int8 = ["int8"] if is_single and facts.has_int8_layers else []
        # Most CPUs only emulate half precision. Inference mode saves a slow call next to nothing.
        mode, late_mode = ([], [INFERENCE]) if facts.is_slow else ([INFERENCE], [])
        others = [*fp32, *mode, *layout, *folding, *int8]
        quick = threads + others if is_oversubscribed else others + threads
        return quick, late_mode + bf16 + fp16
    # A GPU gains from less precision, and seldom from more.
    narrower, unlikely = (fp32, []) if facts.dtype == "float64" else (fp16, bf16 + fp32)
    # New kernels can take seconds to load, and these two need the fewest.
    light = [*folding, "tf32"] if facts.has_tf32 and is_single else folding
    launching = [GRAPH, INFERENCE] if on_gpu else [INFERENCE]
    if on_gpu and facts.waits_often:  # Its capture will fail, and that costs a new process.
        launching, unlikely = [INFERENCE], [*unlikely, GRAPH]
    tuning = [BENCHMARK] if on_gpu and facts.has_convolution and not facts.cudnn_benchmark else []
    if facts.is_launch_bound:
        return launching + light + narrower + layout, tuning + unlikely
    return narrower + layout + light + launching, tuning + unlikely


def needs_check(recipe: Recipe) -> bool:
    """Tells whether a recipe rounds more coarsely, or freezes what one call happened to do."""
    keep_results = {INFERENCE, LAYOUT, "compile", "compile-max-autotune", "compile-reduce-overhead"}
    return bool(recipe.intersection(SPEEDUPS) - keep_results)


def thread_steps(facts: Facts) -> list[str]:
    counts = {1, max(1, facts.cores // 4), max(1, facts.cores // 2), facts.cores}
    return [f"{THREADS}{count}" for count in sorted(counts - {facts.threads}, reverse=True)]


def _first_steps(steps: list[str], standing: Standing) -> Iterator[Recipe]:
    """Tries each step alone, or on top of a graph that won at once: launching hides other gains."""
    yield from _singles(steps[:1], standing)
    if standing.leader == {GRAPH}:
        yield from (toggled(standing.leader, step) for step in steps[1:] if step != INFERENCE)
    else:
        yield from _singles(steps[1:], standing)


def _singles(steps: list[str], standing: Standing) -> Iterator[Recipe]:
    for step in steps:
        yield Recipe([step])
        # A forward that makes float32 tensors of its own fails on converted weights.
        if f"autocast-{step}" in SPEEDUPS and standing.outcomes[Recipe([step])] == "failed":
            yield Recipe([f"autocast-{step}"])


def _all_that_work(standing: Standing) -> Recipe:
    # fp16 gains most with channels_last, and while Python is the limit neither gains alone.
    precision = [step for step in PRECISIONS if standing.works(step)][:1]
    launching = [step for step in (GRAPH, INFERENCE) if standing.works(step)][:1]
    threads = [step for step in standing.leader if step.startswith(THREADS)]
    return Recipe([*precision, *launching, *threads, *filter(standing.works, (LAYOUT, FOLD))])


def _combinations(standing: Standing) -> Iterator[Recipe]:
    yield _all_that_work(standing)
    yield from _improve_leader(standing)


def _improve_leader(standing: Standing) -> Iterator[Recipe]:
    """Adds or drops one step at a time, until the leader stays."""
    steps = list(dict.fromkeys(step for each in standing.outcomes for step in sorted(each)))
    led_by, seen = standing.leader, set()
    while led_by and led_by not in seen:
        seen.add(led_by)
        for step in filter(standing.works, steps):
            if not (step == INFERENCE and GRAPH in standing.leader):  # a replay runs no autograd
                yield toggled(standing.leader, step)
        led_by = standing.leader


def toggled(recipe: Recipe, step: str) -> Recipe:
    if step in recipe:
        return recipe - {step}
    if step.startswith(THREADS):
        return Recipe(each for each in recipe if not each.startswith(THREADS)) | {step}
    return (recipe - rivals(step) if step in SPEEDUPS else recipe) | {step}


def _exported(name: str, standing: Standing, facts: Facts) -> Iterator[Recipe]:
    """Yields an export with what it can keep of the leader, and then alone if that failed."""
    if facts.device not in ("cpu", "cuda"):
        return
    # ONNX Runtime folds and lays out for itself, and NumPy has no bfloat16.
    kept = EXPORTABLE if name == PACKAGE else {"fp16", "fp32"}
    steps = {step for step in standing.torch_leader if step in kept or step.startswith(THREADS)}
    yield (recipe := Recipe({name, *steps}))
    outcome = standing.outcomes[recipe]
    if outcome == "rejected" or (outcome == "accepted" and name == ONNX):  # That one is quick.
        yield Recipe([name])


def _with_compiling(standing: Standing, facts: Facts) -> Iterator[Recipe]:
    on_gpu = facts.device == "cuda"
    base = standing.torch_leader - {INFERENCE}
    if on_gpu and GRAPH not in base and facts.is_launch_bound:
        base = _all_that_work(standing) - {INFERENCE}  # compiling may at last let these tell
    yield base | {"compile"}
    yield Recipe(["compile"])
    if not any(compiles(each) and how == "accepted" for each, how in standing.outcomes.items()):
        yield from _exported(PACKAGE, standing, facts)
        return
    if compiles(standing.leader) and standing.works(GRAPH):
        yield toggled(standing.leader, GRAPH)
    if on_gpu:
        # Its graphs belong to one thread, and cudnn.benchmark needs another.
        yield toggled(base - {BENCHMARK}, "compile-reduce-overhead")
    for step in filter(standing.works, (LAYOUT, FOLD)):
        if compiles(standing.leader):
            yield toggled(standing.leader, step)
    yield from _exported(PACKAGE, standing, facts)
    yield toggled(standing.torch_leader - {"compile-reduce-overhead"}, "compile-max-autotune")
