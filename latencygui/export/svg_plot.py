"""Draws one run as SVG: its start, all of its calls and their spread; or its tokens by position."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latencygui.records.samples import Rows, stopwatch_ms
from latencygui.stats.summary import Summary
from latencygui.stats.token_curves import Curve, token_curves
from latencygui.text.wording import duration

WIDTH, HEIGHT, TOP, BOTTOM = 960, 250, 26, 222
START, WHOLE, SPREAD = (64, 274), (298, 826), (842, 956)  # left and right of each pane
FIRST_CALLS, BINS, MOST_DOTS = 40, 49, 60
FLOOR_MS = 1e-5
DIAMOND, CIRCLE = "m-3.5 0l3.5 3.5l3.5 -3.5l-3.5 -3.5z", "m-2 0a2 2 0 1 0 0 -.01z"
TRIANGLE = "m-4 3h8l-4 -7z"

Series = NDArray[np.floating]


@dataclass(frozen=True)
class _LogScale:
    low: float
    high: float

    def y(self, ms: Series | float) -> Series:
        share = np.log(np.maximum(ms, FLOOR_MS) / self.low) / math.log(self.high / self.low)
        return np.asarray(BOTTOM - np.clip(share, 0, 1) * (BOTTOM - TOP))

    def ticks(self) -> list[float]:
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
            values = (step * 10.0**decade for decade in decades for step in steps)
            if len(ticks := [each for each in values if self.low <= each <= self.high]) <= 8:
                break
        return ticks


def run_plot(summary: Summary, rows: Rows) -> str:
    series: dict[str, Series] = {}
    # A failure leaves a tail of calls with no event time.
    if stamped := int(np.count_nonzero(np.isfinite(rows["event_ms"]))):
        series["events"] = rows["event_ms"][:stamped]
    series["stopwatch"] = stopwatch_ms(rows, summary.conditions.settings.synchronize)
    # The first call would flatten the rest, so it may go off the top, where it is written.
    later = [each[1:] if len(each) > 1 else each for each in series.values()]
    low = max(FLOOR_MS, min(float(each.min()) for each in later))
    scale = _LogScale(low / 1.3, max(low, *(float(each.max()) for each in later)) * 1.5)
    parts = list(_axis(scale))
    for title, (left, right), calls in (
        ("Start of run", START, min(len(rows), FIRST_CALLS)),
        ("Latency by iteration", WHOLE, len(rows)),
    ):
        parts += _pane(title, left, right, calls, summary.warmup_iterations)
        for name, values in series.items():
            parts += _trace(name, values[:calls], left, (right - left) / calls, scale)
    parts.append(_text(SPREAD[0], TOP - 10, "Spread"))
    parts += [_spread(n, v[summary.warmup_iterations :], scale) for n, v in series.items()]
    first = f"first call {duration(summary.first_call_ms)}"
    parts.append(_text(START[1], TOP - 10, first, "end"))
    parts.append(_text(WHOLE[1], TOP - 10, "● your stopwatch", "end", "stopwatch"))
    if stamped:
        parts.append(_text(WHOLE[1] - 130, TOP - 10, "◆ events", "end", "events"))
    return _svg(f"Latency of each call of run {summary.number}", parts)


def token_plot(summary: Summary, spans: Rows) -> str:
    curves = token_curves(spans, summary.warmup_iterations)
    if curves is None:
        return ""
    floor_ms = summary.tokens.floor_ms if summary.tokens else None
    low, high = (max(ms, FLOOR_MS) for ms in curves.extent_ms(floor_ms))
    scale, left, right = _LogScale(low / 1.3, high * 1.5), START[0], SPREAD[1]
    step = (right - left - 8) / curves.new_tokens
    origin = left + 4 - step / 2  # of position 0
    parts = [*_axis(scale), f'<path class="frame" d="M{left} {TOP}V{BOTTOM}H{right}"/>']
    parts.append(_text(left, TOP - 10, "Time of each token, by position"))
    for position in np.unique(np.linspace(1, curves.new_tokens, 4).round()):
        anchor = "end" if position == curves.new_tokens > MOST_DOTS else "middle"
        parts.append(_text(origin + position * step, BOTTOM + 16, f"{position:,.0f}", anchor))
    if floor_ms:
        y = float(scale.y(floor_ms))
        parts.append(f'<path class="floor line" d="M{left} {y:.1f}H{right}"/>')
        parts.append(_text(right, y - 5, f"floor {duration(floor_ms)}", "end", "floor"))
    steady, note_y = curves.steady, TOP + 12
    if len(x := origin + steady.positions[1:] * step):
        outline = [
            *_points(x, steady.high_ms[1:], scale),
            *_points(x, steady.low_ms[1:], scale)[::-1],
        ]
        parts.append(f'<path class="tokens range" d="M{"L".join(outline)}z"/>')
    for kind, curve, name in (
        ("cold", curves.first, "first request's"),
        ("tokens", steady, "first token"),
    ):
        parts += _token_trace(kind, curve, origin + curve.positions * step, scale)
        if len(curve.positions) and (ms := curve.median_ms[0]) > scale.high:
            parts.append(_text(left + 4, note_y, f"↑ {name} {duration(ms)}", kind=kind))
            note_y += 15
    parts.append(_text(right, TOP - 10, "● median, p10 to p90", "end", "tokens"))
    parts.append(_text(right - 150, TOP - 10, "▲ first request", "end", "cold"))
    return _svg(f"Time of each token of run {summary.number}", parts)


def _token_trace(kind: str, curve: Curve, x: Series, scale: _LogScale) -> Iterator[str]:
    """Joins the later tokens. The prefill is other work, so it stands alone."""
    points = _points(x, curve.median_ms, scale)
    if len(points) > 1:
        yield f'<path class="{kind} line" d="M{"L".join(points[1:])}"/>'
    shape, most = (TRIANGLE, 2) if kind == "cold" else (CIRCLE, MOST_DOTS)
    dotted = zip(points if len(points) <= most else points[:1], curve.median_ms, strict=False)
    dots = "".join(f"M{point}{shape}" for point, ms in dotted if ms <= scale.high)
    yield f'<path class="{kind} dots" d="{dots}"/>'


def _points(x: Series, ms: Series, scale: _LogScale) -> list[str]:
    return [f"{a:.1f} {b:.1f}" for a, b in zip(x, scale.y(ms), strict=True)]


def _svg(label: str, parts: list[str]) -> str:
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def _text(x: float, y: float, text: str, anchor: str = "start", kind: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" class="{kind}">{text}</text>'


def _axis(scale: _LogScale) -> Iterator[str]:
    for tick in scale.ticks():
        y = float(scale.y(tick))
        yield f'<path class="grid" d="M{START[0]} {y:.1f}H{SPREAD[1]}"/>'
        yield _text(START[0] - 6, y + 4, duration(tick), "end")


def _pane(title: str, left: int, right: int, calls: int, warmup: int) -> Iterator[str]:
    shaded = (right - left) * min(warmup, calls) / calls
    yield f'<path class="warmup" d="M{left} {TOP}h{shaded:.1f}V{BOTTOM}H{left}z"/>'
    yield f'<path class="frame" d="M{left} {TOP}V{BOTTOM}H{right}"/>'
    yield _text(left, TOP - 10, title)
    yield _text(left, BOTTOM + 16, "0; warm-up is shaded" if left == WHOLE[0] else "0")
    yield _text(right, BOTTOM + 16, f"{calls - 1:,}", "end")


def _trace(name: str, values: Series, left: int, step: float, scale: _LogScale) -> Iterator[str]:
    """Draws a series. Where calls share a pixel, a line shows their mean and a band their range."""
    starts = np.arange(0, len(values), math.ceil(1 / step))
    sizes = np.diff(starts, append=len(values))
    x = left + (starts + sizes / 2) * step
    if len(starts) < len(values):
        tops, bottoms = (scale.y(f.reduceat(values, starts)) for f in (np.maximum, np.minimum))
        strokes = (f"M{a:.1f} {b:.1f}V{c:.1f}" for a, b, c in zip(x, tops, bottoms, strict=True))
        yield f'<path class="{name} band" d="{"".join(strokes)}"/>'
    points = _points(x, np.add.reduceat(values, starts, dtype=np.float64) / sizes, scale)
    yield f'<path class="{name} line" d="M{"L".join(points)}"/>'
    if len(points) <= MOST_DOTS:
        shape = DIAMOND if name == "events" else CIRCLE
        yield f'<path class="{name} dots" d="{"".join(f"M{point}{shape}" for point in points)}"/>'


def _spread(name: str, values: Series, scale: _LogScale) -> str:
    """Draws a histogram. A bar's width is the square root of its count, so rare calls show."""
    counts, _ = np.histogram(values, np.geomspace(scale.low, scale.high, BINS + 1))
    height = (BOTTOM - TOP) / BINS
    widths = np.sqrt(counts / max(1, counts.max())) * (SPREAD[1] - SPREAD[0])
    bars = (
        f"M{SPREAD[0]} {BOTTOM - index * height:.1f}h{width:.1f}v{-height:.1f}H{SPREAD[0]}z"
        for index, width in enumerate(widths)
        if width
    )
    return f'<path class="{name} spread" d="{"".join(bars)}"/>'
