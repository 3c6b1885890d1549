"""Chooses the recipe to try next for a model that generates."""

from collections.abc import Iterator

from latencygui.probes.tune.recipe import Recipe
from latencygui.probes.tune.worker.plan import (
    GRAPH,
    INFERENCE,
    Facts,
    Standing,
    thread_steps,
    toggled,
)
from latencygui.records.speedups import compiles

STATIC, NO_CUDNN = "static-cache", "no-cudnn-attention"


def request_recipes(facts: Facts, standing: Standing, may_compile: bool) -> Iterator[Recipe]:
    """Yields the recipes to try. The caller updates `standing` before it asks for the next."""
    found = _in_order(facts, standing, may_compile)
    yield from (recipe for recipe in found if recipe and recipe not in standing.outcomes)


def _in_order(facts: Facts, standing: Standing, may_compile: bool) -> Iterator[Recipe]:
    """Puts each step on top of the leader, since launching hides its gain until a graph has won."""
    assert facts.decoder
    decoder, on_gpu, graphed = facts.decoder, facts.device == "cuda", Recipe([STATIC, GRAPH])
    if on_gpu:
        yield graphed
    if standing.outcomes.get(graphed) != "accepted":
        yield Recipe([STATIC])
    is_half = facts.dtype in ("float16", "bfloat16")
    narrower = [] if is_half else ["fp16", "bf16"]
    if facts.device == "cpu":  # Most CPUs only emulate half precision.
        first, last = [*(["fp32"] if is_half else []), *thread_steps(facts)], narrower[::-1]
    else:
        first, last = narrower, []
    first += ["fused-layers"] if decoder.has_layers_to_fuse else []
    if decoder.has_sdpa and decoder.attention != "sdpa":
        first.append("sdpa-attention")
    if decoder.has_sdpa and decoder.shares_keys:
        first.append("grouped-attention")
    for step in first:
        yield toggled(standing.leader, step)
    # cuDNN has attention only in half precision.
    if on_gpu and decoder.has_sdpa and (is_half or standing.leader & {"fp16", "bf16"}):
        yield standing.leader | {NO_CUDNN}
    if GRAPH not in standing.leader:  # A replay runs no autograd.
        yield standing.leader | {INFERENCE}
    if decoder.attention != "eager":
        yield toggled(standing.leader - {NO_CUDNN}, "eager-attention")
    for step in last:
        yield toggled(standing.leader, step)
    is_static = "accepted" in map(standing.outcomes.get, (graphed, Recipe([STATIC])))
    if may_compile and is_static:
        yield standing.leader - {INFERENCE} | {STATIC, "compile"}
        if on_gpu and compiles(standing.leader):
            yield toggled(standing.leader, "compile-max-autotune")
    yield Recipe([STATIC])
