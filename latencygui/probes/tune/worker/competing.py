"""Times a candidate beside its rivals, for no longer than it takes to tell them apart."""

import time
from collections.abc import Callable

from latencygui.stats.ratio import Ratio, paired_ratio
from latencygui.text.wording import duration
from latencygui.worker.timing.rounds import Rounds, Side

FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 3, 10, 30
PATIENCE_S = 4.0  # for one candidate's rounds
FINAL_TURN_MS = 30.0
CALLS_IN_BUDGET = 200  # A whole trial takes some 17 calls, and a dozen trials should fit.
LEAST_LOOKED_AT_MS = 50.0  # One reading of a shorter call says too little.
PROMISING = 0.97  # of the rival's time; three rounds cannot show a smaller gain


def first_look(own_ms: float, rival: Side, name: str, budget_s: float) -> str | None:
    """Returns why to drop a candidate, if its calls are long and a warm one was no quicker."""
    if own_ms < max(LEAST_LOOKED_AT_MS, budget_s * 1e3 / CALLS_IN_BUDGET):
        return None
    if own_ms < PROMISING * (rival_ms := min(rival.turn())):
        return None
    return (
        f"A first look showed no gain ({duration(own_ms)} against the {name}'s "
        f"{duration(rival_ms)}), so the budget went to others. It was not checked."
    )


def play_rounds(
    sides: list[Side],
    progress: Callable[[str], None],
    is_final: bool,
    patience_s: float = PATIENCE_S,
) -> Rounds:
    """Plays until the lead is clear. A final run never stops for that, which would bias it."""
    rounds = Rounds(sides, FINAL_TURN_MS) if is_final else Rounds(sides)
    began = time.monotonic()
    while len(rounds) < MOST_ROUNDS:
        progress("Timing")
        rounds.play()
        if len(rounds) < (USUAL_ROUNDS // 2 if is_final else FEWEST_ROUNDS):
            continue
        if time.monotonic() - began > (2 * patience_s if is_final else patience_s):
            break
        ratio = against_leader(rounds)
        may_lead = ratio.verdict == "inconclusive" and ratio.value < 0.99
        is_done = ratio.low > 1.5 or (len(rounds) >= USUAL_ROUNDS and not may_lead)
        if is_done and not is_final:
            break
    return rounds


def against_leader(rounds: Rounds) -> Ratio:
    """Compares the candidate with the last side, which is the original until one has beaten it."""
    return paired_ratio(rounds.medians[0], rounds.medians[-1])
