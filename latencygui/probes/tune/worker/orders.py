"""Defines what passes between the search and its bench."""

from dataclasses import dataclass

from latencygui.probes.tune.result import Candidate, CheckSummary, Original
from latencygui.probes.tune.worker.plan import Facts
from latencygui.stats.ratio import Ratio


@dataclass(frozen=True)
class Baseline:
    """Holds a new bench's first answer: what it found of the original model."""

    facts: Facts
    check: CheckSummary
    original: Original


@dataclass(frozen=True)
class Order:
    """Asks the bench to try a recipe beside the leader."""

    recipe: tuple[str, ...]
    leader: tuple[str, ...]
    is_final: bool
    floor_ms: float | None = None  # from the first bench, so that all rows share one
    folder: str = ""  # Each recipe keeps its files below it, where they outlive the bench.


@dataclass(frozen=True)
class WinnersFiles:
    paths: dict[str, str]  # on the worker's machine, by their names in the winner's folder
    outside_paths: tuple[str, ...]  # that the folder still reads


@dataclass(frozen=True)
class Attempt:
    """Holds the bench's answer to an order."""

    candidate: Candidate
    against_leader: Ratio | None = None  # if it was timed
    needs_new_bench: bool = False
    files: WinnersFiles | None = None
