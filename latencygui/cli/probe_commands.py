"""The commands that run a probe. The one of kind K is the `COMMAND` of `cli.K`."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from latencygui.records.recording import Result

PROBE_COMMANDS: dict[str, str] = {
    "layers": "Time and memory by layer.",
    "coldstart": "From launch to first result, phase by phase.",
    "compare": "Compare models, or settings, in interleaved rounds.",
    "sweep": "Latency, throughput and memory over a range of values.",
    "tune": "Try speed-ups, and check their outputs.",
    "audit": "Check a script's own stopwatches.",
}


@dataclass(frozen=True)
class ProbeCommand:
    add_arguments: Callable[[argparse.ArgumentParser], None]
    options: Callable[[argparse.Namespace], dict[str, Any]]  # for the probe; may raise Failure
    format: Callable[[Result], str]
    table: Callable[[Result], Sequence[Sequence[Any]]]  # for --csv, header first
    # Runs last: may write further files, or raise the Failure that the result stands for.
    finish: Callable[[argparse.Namespace, Result], None] = lambda arguments, result: None
    needs_model: bool = True
    settings: tuple[str, ...] = ("cudnn_benchmark", "threads", "grad")
    # What its own arguments name to be read, which no output may replace.
    sources: Callable[[argparse.Namespace], Sequence[str]] = lambda arguments: ()
    # Asked only if nothing failed.
    exit_status: Callable[[argparse.Namespace, Result], int] = lambda arguments, result: 0


def probe_command(kind: str) -> ProbeCommand:
    command: ProbeCommand = importlib.import_module(f"latencygui.cli.{kind}").COMMAND
    return command


def format_result(result: Result) -> str:
    """Put a result of any kind into words, and say first if it is incomplete."""
    warning = "" if result.outcome == "finished" else f"Incomplete: {result.outcome}.\n"
    return warning + probe_command(result.kind).format(result)
