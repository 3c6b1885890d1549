"""Sets a request's prefill beside one of its later tokens."""

from collections import defaultdict
from typing import NamedTuple

from latencygui.probes.layers.result import LayersResult, Phase, ProfiledCall
from latencygui.text.wording import count, duration

TITLES = ("Self time by type", "Prefill", "Share", "Each later token", "Share")


class PhaseRow(NamedTuple):
    name: str
    prefill_ms: float
    prefill_share: float
    token_ms: float
    token_share: float

    @property
    def cells(self) -> list[str]:
        pairs = ((self.prefill_ms, self.prefill_share), (self.token_ms, self.token_share))
        shown = ((duration(ms), f"{share:.1%}") if ms else ("", "") for ms, share in pairs)
        return [self.name, *(cell for pair in shown for cell in pair)]


def phase_rows(call: ProfiledCall) -> list[PhaseRow]:
    """Returns rows that sum to the prefill and to a mean later token, the largest first."""
    prefill, decoding = (call.phase(name) for name in ("prefill", "decoding"))
    if prefill is None:
        return []
    first, later = _by_type(call, prefill), _by_type(call, decoding) if decoding else {}
    tokens, decoding_ms = (decoding.tokens, decoding.total_ms) if decoding else (1, 1)
    rows = [
        PhaseRow(
            name,
            first.get(name, 0),
            first.get(name, 0) / prefill.total_ms,
            later.get(name, 0) / tokens,
            later.get(name, 0) / decoding_ms,
        )
        for name in first | later
    ]
    return sorted(rows, key=lambda row: -row.prefill_share - row.token_share)


def phases_sentence(data: LayersResult) -> str:
    prefill, decoding = (data.phase(name) for name in ("prefill", "decoding"))
    if prefill is None or (whole := data.generation) is None:
        return ""
    prompt = f" of {count(whole.prompt_tokens, 'token')}" if whole.prompt_tokens else ""
    text = f"Profiled, the prefill{prompt} took {duration(prefill.total_ms)}{_idle(prefill)}"
    plain = f"the first token takes {duration(whole.first_token_ms)}"
    if decoding:
        each = duration(decoding.total_ms / decoding.tokens)
        text += f", and {count(decoding.tokens, 'later token')} {each} each{_idle(decoding)}"
        plain += f" and each later one {duration(whole.token_ms.median)}"
    return f"{text}. Without the profiler, {plain}."


def _idle(phase: Phase) -> str:
    return f" ({phase.idle_ms / phase.total_ms:.0%} idle)" if phase.idle_ms else ""


def _by_type(call: ProfiledCall, phase: Phase) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    idle_ms = phase.idle_ms
    for layer in filter(phase.holds, call.layers):
        cost_ms, idle_ms = layer.self_ms + (layer.idle_ms or 0), idle_ms - (layer.idle_ms or 0)
        if layer.parent is None:
            sums["(between the layers)"] += cost_ms
        else:
            name = layer.type if call.by == "module" else layer.path.rpartition("/")[2]
            sums[name] += cost_ms
    rest = {"(unattributed)": phase.unattributed_ms, "(device idle)": max(0.0, idle_ms)}
    return {name: ms for name, ms in (sums | rest).items() if round(ms, 6)}  # Whole ns are timed.
