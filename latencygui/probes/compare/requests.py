"""Words what the sides generate, and where their requests are not the same work."""

from collections.abc import Sequence

from latencygui.probes.compare.result import SideResult
from latencygui.records.speedups import has_static_cache
from latencygui.text.wording import count


def new_tokens(side: SideResult) -> int:
    return side.generation.new_tokens if side.generation else side.conditions.workload.new_tokens


def other_new_tokens(first: SideResult, side: SideResult) -> str | None:
    """Says that two sides make different numbers of tokens, if that is known."""
    pair = (first, side)
    # Otherwise one may be a function whose tokens were not seen.
    is_known = any(each.conditions.workload.new_tokens for each in pair)
    if new_tokens(first) == new_tokens(side) or not (is_known or all(map(new_tokens, pair))):
        return None
    made = [count(n, "new token") if (n := new_tokens(each)) else "no token" for each in pair]
    return (
        f"{first.name} makes {made[0]} and {side.name} {made[1]}, so the calls do different work."
    )


def other_prompts(sides: Sequence[SideResult]) -> str | None:
    """Says that the sides get prompts of different lengths, if they do."""
    lengths = {s.name: n for s in sides if (n := s.generation and s.generation.prompt_tokens)}
    if len(set(lengths.values())) < 2:
        return None
    listed = ", ".join(f"{length:,} for {name}" for name, length in lengths.items())
    text = f"The sides get different numbers of prompt tokens: {listed}."
    texts = {(s.conditions.settings.prompt, s.conditions.settings.prompt_file) for s in sides}
    if len(texts) == 1 and any(texts.pop()):
        return f"{text} Their tokenizers cut the text differently. --prompt-tokens N evens that."
    return f"{text} So the calls do different work."


def notes(sides: Sequence[SideResult]) -> list[str]:
    found = [other_prompts(sides), *(other_new_tokens(sides[0], side) for side in sides[1:])]
    if any(side.generation and not side.recording for side in sides):
        found.append("Tokens were timed in further requests, after those that give the ratio.")
    for side in (each for each in sides if each.peak_bytes and each.conditions.settings.generate):
        if has_static_cache(side.conditions.settings.speedups):
            found.append(f"The static cache of {side.name} is not in its peak of tensors.")
    return list(filter(None, found))
