"""Measures how often the 95% interval holds the true median, under the commands' stopping rule.

    python benchmarks/interval_coverage.py [TRIALS]

The times are simulated: a Gaussian AR(1) series, bent into each shape, around a median of 5 ms.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from latencygui.records.model import ModelInfo
from latencygui.records.recording import Conditions, DeviceInfo, Run
from latencygui.records.samples import SAMPLE
from latencygui.records.settings import Settings
from latencygui.stats.steady import Latency
from latencygui.stats.summary import is_precise, summarize

MEDIAN_MS = 5.0
CALLS = 2000  # the 10 s limit
CHECK_EVERY = 50  # A command looks four times a second.
SHAPES = ("normal", "skewed", "spiked")
CORRELATIONS = (0.0, 0.5, 0.9, 0.99)
CONDITIONS = Conditions(Settings(), DeviceInfo("cpu", "simulated"), ModelInfo("", ""))


def bend(
    gaussian: np.ndarray, shape: str, spread: float, random: np.random.Generator
) -> np.ndarray:
    """Turns a Gaussian series into times of a shape. Only values above the median are spiked."""
    if shape == "skewed":
        gaussian = np.expm1(0.8 * gaussian) / 0.8
    times = MEDIAN_MS * np.exp(spread * gaussian)
    if shape == "spiked":
        hit = (gaussian > 0) & (random.random(len(times)) < 0.06)
        times[hit] *= random.uniform(2, 20, hit.sum())
    return times


def one_trial(shape: str, correlation: float, random: np.random.Generator) -> Latency:
    series = random.normal(size=CALLS)
    scale = np.sqrt(1 - correlation**2)
    for index in range(1, CALLS):
        series[index] = correlation * series[index - 1] + scale * series[index]
    rows = np.zeros(CALLS, SAMPLE)
    # The spread ranges from one that stops at once to one that runs to the limit.
    rows["call_ms"] = bend(series, shape, 10 ** random.uniform(-2.3, -0.7), random)
    rows["start_ms"] = np.cumsum(rows["call_ms"]) - rows["call_ms"]
    run, earliest = Run(1, CONDITIONS), int(np.searchsorted(rows["start_ms"], 2000))
    for end in (*range(earliest, CALLS, CHECK_EVERY), CALLS):
        run.samples.extend(rows[len(run.samples) : end])
        if is_precise(summary := summarize(run)):
            break
    assert summary.latency is not None
    return summary.latency


def coverage(shape: str, correlation: float, trials: int) -> tuple[float, float]:
    """Returns the share that covers, and the share that covers or is marked provisional."""
    random = np.random.default_rng([SHAPES.index(shape), int(correlation * 100)])
    results = [one_trial(shape, correlation, random) for _ in range(trials)]
    covers = np.array([(each.low or 0) <= MEDIAN_MS <= (each.high or 0) for each in results])
    return float(covers.mean()), float((covers | [each.provisional for each in results]).mean())


def main(trials: int) -> int:
    print(f"{trials} trials each: covers (covers or is provisional)")
    missed = False
    for correlation in CORRELATIONS:
        shares = [coverage(shape, correlation, trials) for shape in SHAPES]
        cells = (f"{shape} {a:.1%} ({b:.1%})" for shape, (a, b) in zip(SHAPES, shares, strict=True))
        print(f"correlation {correlation:<5}", *cells, sep="  ", flush=True)
        missed |= any(a < 0.93 if correlation <= 0.9 else b < 0.95 for a, b in shares)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1000))
