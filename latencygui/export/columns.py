"""Gives the CSV's tables as arrays by column. What was not measured is NaN, or None in text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latencygui.export.csv_files import (
    CONDITIONS,
    FLAGS,
    ITERATION_COLUMNS,
    TIMES,
    condition_values,
)
from latencygui.findings.run_report import RunReport
from latencygui.records.recording import Recording
from latencygui.records.samples import Rows, stopwatch_ms
from latencygui.stats.summary import Summary

Columns = dict[str, NDArray[Any]]


def iteration_columns(recording: Recording, reports: Sequence[RunReport]) -> Columns:
    summaries = [report.summary for report in reports]
    if not summaries:
        return table_columns([ITERATION_COLUMNS])
    runs = {run.number: run for run in recording.runs}
    parts = [_sample_columns(runs[s.number].samples.view(0, s.iterations), s) for s in summaries]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    of_runs = [[s.number, *condition_values(recording, s.conditions)] for s in summaries]
    for name, values in table_columns([("run", *CONDITIONS), *of_runs]).items():
        found[name] = values.repeat([each.iterations for each in summaries])
    return {name: found[name] for name in ITERATION_COLUMNS}


def table_columns(table: Sequence[Sequence[Any]]) -> Columns:
    """Takes rows, of which the first is the header."""
    header, *rows = table
    return {name: _column([row[place] for row in rows]) for place, name in enumerate(header)}


def _sample_columns(rows: Rows, summary: Summary) -> Columns:
    timer = stopwatch_ms(rows, summary.conditions.settings.synchronize)
    index = np.arange(len(rows))
    return {
        "iteration": index,
        **{name: (timer if name == "timer_ms" else rows[name]).astype(float) for name in TIMES},
        "queued": np.where(rows["queued"] < 0, np.nan, rows["queued"]),
        "warmup": index < summary.warmup_iterations,
        **{name: rows["flags"] & flag != 0 for name, flag in FLAGS.items()},
    }


def _column(values: list[Any]) -> NDArray[Any]:
    if any(isinstance(each, str) for each in values):
        return np.array(values, object)
    if None not in values:
        return np.array(values)
    return np.array(values, object if any(isinstance(each, bool) for each in values) else float)
