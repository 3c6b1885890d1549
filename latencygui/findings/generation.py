"""Finds what makes tokens slow. Each rule takes only figures, so a script's line can use it too."""

from collections.abc import Callable
from dataclasses import replace

from latencygui.findings.finding import Evidence, Finding
from latencygui.records.observations import Observations
from latencygui.stats.tokens import Tokens
from latencygui.text.wording import byte_size, count, duration, times

TokenRule = Callable[[Tokens, Observations], Finding | None]

MUCH_SLOWER = 1.5


def for_run(rule: TokenRule) -> Callable[[Evidence], Finding | None]:
    def apply(evidence: Evidence) -> Finding | None:
        summary = evidence.summary
        finding = rule(summary.tokens, summary.observations) if summary.tokens else None
        settings = summary.conditions.settings
        # We cannot speed up a function that calls generate() itself, nor undo what is applied.
        if (
            finding
            and "speedups" in finding.try_it
            and (settings.speedups or not settings.generate)
        ):
            return replace(finding, try_it={})
        return finding

    return apply


def no_kv_cache(tokens: Tokens, seen: Observations) -> Finding | None:
    if tokens.decoding.uses_cache or tokens.median_ms is None:
        return None
    return Finding(
        "no-kv-cache",
        "The cache of keys and values is off",
        f"generate() ran with use_cache=False, so each token runs the decoder over all the text "
        f"so far. A token takes {duration(tokens.median_ms)}, and the first "
        f"{duration(tokens.first_token_ms)}.",
        "Pass use_cache=True. Training with gradient checkpointing saves a config with it off.",
    )


def offloaded(tokens: Tokens, seen: Observations) -> Finding | None:
    decoding = tokens.decoding
    if not decoding.offloaded or tokens.median_ms is None:
        return None
    places = " and ".join(decoding.offloaded).replace("cpu", "the CPU")
    return Finding(
        "offloaded",
        "Some layers are fetched for every token",
        f"{byte_size(decoding.offloaded_bytes)} of the weights are offloaded to {places}, and are "
        f"copied in again within each token's {duration(tokens.median_ms)}.",
        "Make the model fit: use a 16-bit or quantized one, or raise max_memory.",
    )


def encodes_twice(tokens: Tokens, seen: Observations) -> Finding | None:
    if not tokens.decoding.detects_language or tokens.first_token_ms is None:
        return None
    return Finding(
        "encodes-twice",
        "The encoder runs twice in every request",
        f"Whisper is not told the language, so it encodes the sound once to detect it and again to "
        f"transcribe it. Both are within the first token's {duration(tokens.first_token_ms)}.",
        'Pass language="en" to generate(), or put "language": "en" in generation_config.json.',
    )


def new_shapes(tokens: Tokens, seen: Observations) -> Finding | None:
    if fresh := seen.fresh_lengths:
        new_ms, usual_ms, least = fresh.token_ms, fresh.repeated_token_ms, MUCH_SLOWER
        where = f"With {count(len(fresh.lengths), 'prompt length')} not met before"
    elif tokens.cold_token_ms and tokens.median_ms and tokens.new_tokens >= 8:
        new_ms, usual_ms, least = tokens.cold_token_ms, tokens.median_ms, 2.5
        where = "In the first request, which met each context length for the first time"
    else:
        return None
    if new_ms < least * usual_ms:
        return None
    return Finding(
        "new-shapes",
        f"A new length makes each token {times(new_ms / usual_ms)} slower",
        f"{where}, a token took {duration(new_ms)}, against {duration(usual_ms)} when the prompt "
        "was repeated. Kernels are planned afresh for each length, so repeating one prompt reads "
        "better than real traffic.",
        "On an NVIDIA GPU, try torch.backends.cuda.enable_cudnn_sdp(False). A static cache keeps "
        "one shape on any device.",
        {} if fresh else {"fresh_lengths": True},
    )


def launch_bound(tokens: Tokens, seen: Observations) -> Finding | None:
    lag_ms, token_ms, above = tokens.decoding.lag_ms, tokens.median_ms, tokens.times_floor
    if lag_ms is None or token_ms is None or above is None or tokens.decoding.offloaded:
        return None
    if above < 3 or lag_ms > 0.1 * token_ms:
        return None
    return Finding(
        "launch-bound",
        "Decoding waits for Python",
        f"The GPU finishes each step {duration(lag_ms)} after Python has launched it, so Python "
        f"sets a token's {duration(token_ms)}. That is {times(above)} the floor of "
        f"{duration(tokens.floor_ms)}, and a faster GPU will not help.",
        "Replay the step as a CUDA graph over a static cache, which Tune tries. A larger batch "
        "is nearly free.",
        {"speedups": ("static-cache", "cuda-graph")},
    )


TOKEN_RULES: tuple[TokenRule, ...] = (
    no_kv_cache,
    offloaded,
    encodes_twice,
    new_shapes,
    launch_bound,
)
