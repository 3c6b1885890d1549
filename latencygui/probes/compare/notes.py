"""Says how the sides were measured, and whatever makes them unlike."""

import re

from latencygui.probes.compare import requests
from latencygui.probes.compare.result import (
    FEWEST_ROUNDS,
    CompareResult,
    SideResult,
    are_too_few,
)
from latencygui.probes.compare.scripts import wording as scripts
from latencygui.probes.compare.side_names import settings_in_words
from latencygui.records.plain import to_plain
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import is_far_from
from latencygui.text.page_faults import paging_notes
from latencygui.text.wording import caveats, count


def notes(data: CompareResult) -> list[str]:
    sides, found = data.sides, list(data.notes)
    first, rounds = sides[0], count(data.rounds, "round")
    if data.took_turns:
        found.append(
            "The sides took turns in memory and were not interleaved, so the interval is widened "
            "for drift between runs."
        )
    elif any(each.interleaved for each in data.comparisons):
        found.append(f"Interleaved in {rounds} of random order; every call is synchronized.")
    if any(is_far_from(c.ratio, s.latency_ms / first.latency_ms) for s, c in data.later_sides):
        found.append("The ratio is taken round by round, so drift moves it less than the medians.")
    if are_too_few(data.rounds):
        found.append(f"A verdict needs {FEWEST_ROUNDS} rounds.")
    found += [*scripts.notes(data), *requests.notes(sides)]
    for side in sides:
        if (origin := side.recording) and not side.script:
            found.append(
                f"{side.name} is run {origin.run} of a recording from {origin.created[:10]}. It "
                "was not interleaved, so the interval is widened for drift between runs."
            )
        if side.was_elsewhere:
            found.append(
                f"{side.name} was measured alone, in a place of its own. It was not interleaved, "
                "so the interval is widened for drift between runs."
            )
    found += [_differences(first, s) for s in sides[1:] if s.stands_apart or first.stands_apart]
    inputs = [settings_in_words(side.conditions)["input"] or "none" for side in sides]
    if len({side.conditions.model.runtime for side in sides}) > 1:  # An export renames them.
        inputs = [re.sub(r"[^\s=]+=", "", text) for text in inputs]
    if len(set(inputs)) > 1 and not requests.other_prompts(sides):
        listed = " against ".join(dict.fromkeys(inputs))
        found.append(f"The inputs differ ({listed}), so the calls do different work.")
    for side in sides:
        conditions = side.conditions
        if conditions.settings.cudnn_benchmark and not conditions.is_on("cudnn_benchmark"):
            found.append(f"cudnn.benchmark has no effect on {conditions.device.id}.")
        if side.first_call_ms and not side.recording and compiles(conditions.settings.speedups):
            found.append(f"The first call of {side.name} found the compiler's cache warm.")
    found += paging_notes({side.name: side.paging for side in sides})
    own = [caveats(side.conditions) for side in sides]
    for side, remarks in zip(sides, own, strict=True):
        found += [r if all(r in other for other in own) else f"{side.name}: {r}" for r in remarks]
    return list(dict.fromkeys(found))


def _differences(first: SideResult, side: SideResult) -> str:
    """Says what differs in the environment and the settings of two sides."""
    before, after = _facts(first), _facts(side)
    if side.script and "none" in (before["threads"], after["threads"]):
        del before["threads"]  # A watch does not always learn the count.
    unlike = [f"{key} {text} → {after[key]}" for key, text in before.items() if text != after[key]]
    if not unlike:
        return f"{first.name} and {side.name} have the same environment and settings."
    return f"From {first.name} to {side.name}, these differ: {'; '.join(unlike)}."


def _facts(side: SideResult) -> dict[str, str]:
    conditions = side.conditions
    facts = {
        **to_plain(side.environment),
        "hardware": conditions.device.name,
        "script" if side.script else "model": conditions.model.name,
        "parameters": conditions.model.parameters,
        **settings_in_words(conditions),
        "threads": conditions.settings.threads,
        "synchronize": conditions.stopwatch_is_true,
        "empty_cache": conditions.is_on("empty_cache"),
        "read output": conditions.settings.read_output,
        "in process": conditions.in_process,
    }
    facts |= {key: bool(facts[key]) for key in ("cudnn.benchmark", "gradients", "feedback")}
    return {
        key: ("on" if value else "off") if isinstance(value, bool) else str(value or "none")
        for key, value in facts.items()
    }
