"""Words the figures of a run that generates, for the terminal, the report and the window."""

from typing import NamedTuple

from latencygui.records.observations import Observations
from latencygui.stats.summary import Summary
from latencygui.stats.tokens import Tokens
from latencygui.text.wording import byte_size, count, duration, significant, times

IRREGULAR = (
    "Tokens are not timed, since a call does not make one request with one token in each step."
)
PARTLY_IRREGULAR = (
    "Some calls have no token times, since they do not make one request with one token a step."
)


class Figure(NamedTuple):
    title: str
    value: str
    note: str


def run_figures(summary: Summary) -> list[Figure]:
    """Returns nothing for a run that does not generate."""
    if summary.tokens is None:
        return []
    figures = token_figures(summary.tokens, summary.observations)
    if (factor := summary.real_time_factor) is not None:
        sound = f"{significant(summary.conditions.workload.audio_s or 0)} s of sound"
        figures.append(Figure("Real-time factor", significant(factor), f"a request over {sound}"))
    return figures


def token_figures(tokens: Tokens, seen: Observations) -> list[Figure]:
    decoding = tokens.decoding
    prompt = f"after a prompt of {decoding.prompt_tokens:,}" if decoding.prompt_tokens else "median"
    prompt = "median, of prompts that vary in size" if decoding.prompts_vary else prompt
    figures = [Figure("First token", duration(tokens.first_token_ms), prompt)]
    if tokens.new_tokens > 1:
        slow = (("p90", tokens.p90_ms), ("p99", tokens.p99_ms))
        note = ", ".join(["median", *(f"{name} {duration(ms)}" for name, ms in slow if ms)])
        figures.append(Figure("Each token", duration(tokens.median_ms), note))
    if tokens.per_s:
        rows = f" in each of {decoding.batch:,} rows" if decoding.batch != 1 else ""
        note = f"on average, while decoding {count(tokens.new_tokens, 'token')}{rows}"
        figures.append(Figure("Tokens a second", significant(tokens.per_s), note))
    if tokens.floor_ms and seen.copy_rate:
        note = f"{byte_size(decoding.step_bytes)} of weights at {byte_size(seen.copy_rate)}/s"
        above = f"; a token takes {times(tokens.times_floor)} that" if tokens.times_floor else ""
        figures.append(Figure("Floor", duration(tokens.floor_ms), note + above))
    if decoding.cache_bytes:
        figures.append(Figure("Cache", byte_size(decoding.cache_bytes), "after the last token"))
    if fresh := seen.fresh_lengths:
        note = (
            f"a token, against {duration(fresh.repeated_token_ms)} repeated; the first "
            f"{duration(fresh.first_token_ms)} against {duration(fresh.repeated_first_token_ms)}"
        )
        figures.append(Figure("Fresh lengths", duration(fresh.token_ms), note))
    return figures


def token_notes(summary: Summary) -> list[str]:
    """Says why a figure that a reader would look for is missing."""
    seen, is_over = summary.observations, summary.outcome == "finished"
    if seen.decoding and seen.decoding.is_irregular:
        return [PARTLY_IRREGULAR if summary.tokens else IRREGULAR]
    if summary.conditions.settings.fresh_lengths and is_over and not seen.fresh_lengths:
        return [
            "Fresh lengths were not measured. That needs a call that takes a prompt's tokens, "
            "generates at least two, and can run at another length."
        ]
    return []
