"""Writes CSV with one row per iteration, per run or per result. The columns are public."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latencygui.export.json_document import run_values
from latencygui.findings.run_report import RunReport
from latencygui.probes.presenter import result_table
from latencygui.records.recording import Conditions, Recording, Result, SpanName
from latencygui.records.samples import (
    AFTER_HOLD,
    AFTER_PAUSE,
    GC_RAN,
    INSPECTED,
    Rows,
    stopwatch_ms,
)
from latencygui.records.settings import OPTIONS, TOGGLES
from latencygui.stats.summary import Summary
from latencygui.storage.atomic import replacing, typed_path
from latencygui.storage.file_kinds import CSV
from latencygui.storage.privacy import shareable
from latencygui.text.wording import describe_inputs

CHUNK_ROWS = 4000
FLAGS = {"after_pause": AFTER_PAUSE, "after_hold": AFTER_HOLD, "gc": GC_RAN, "inspected": INSPECTED}
TIMES = ("start_ms", "timer_ms", "call_ms", "wait_ms", "after_ms", "event_ms")
CONDITIONS = (
    *(option.key for option in TOGGLES),
    *("model", "input", "device", "torch", "device_name", "dtype"),
    *(option.key for option in OPTIONS if option not in TOGGLES),
    *("emulated", "in_process", "random_weights", "speedups"),
)
FIGURES = (
    *("run", "iterations", "first_call_ms", "warmup_iterations", "steady", "timer_ms"),
    *("period_ms", "knee_iteration", "timer_before_knee_ms", "timer_after_knee_ms"),
    *("latency_ms", "latency_low_ms", "latency_high_ms", "latency_p90_ms", "latency_p99_ms"),
    *("provisional", "source", "busy_ms", "outcome", "findings", "name", "note"),
)
ITERATION_COLUMNS = ("run", "iteration", *TIMES, "queued", "warmup", *CONDITIONS, *FLAGS)
RESULT = ("result", "result_kind", "result_outcome")
TOKENS = (
    *("prompt_tokens", "new_tokens", "first_token_ms", "token_ms", "token_p90_ms", "token_p99_ms"),
    *("tokens_per_s", "floor_ms", "cache_bytes", "real_time_factor"),
)


def write_iterations(
    path: Path,
    recording: Recording,
    reports: Sequence[RunReport],
    decimal_comma: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> int:
    """Writes exactly the samples that the reports cover, and returns their number.

    If `progress` raises, an older file stays as it was.
    """
    total = sum(report.summary.iterations for report in reports)
    runs = {run.number: run for run in list(recording.runs)}

    def lines() -> Iterator[str]:
        yield _line(ITERATION_COLUMNS, decimal_comma) + "\r\n"
        written = 0
        for summary in (report.summary for report in reports):
            rows = runs[summary.number].samples.view(0, summary.iterations)
            settings = _line(condition_values(recording, summary.conditions), decimal_comma)
            for first in range(0, len(rows), CHUNK_ROWS):
                chunk = rows[first : first + CHUNK_ROWS]
                yield _sample_lines(chunk, first, summary, settings, decimal_comma)
                written += len(chunk)
                progress(written / total)

    _write(path, lines(), decimal_comma)
    return total


def write_runs(
    path: Path, recording: Recording, reports: Sequence[RunReport], decimal_comma: bool = False
) -> int:
    _write_table(path, runs_table(recording, reports), decimal_comma)
    return len(reports)


def runs_table(recording: Recording, reports: Sequence[RunReport]) -> list[list[Any]]:
    table = [
        [
            *_figure_values(report),
            *condition_values(recording, report.summary.conditions),
            *_token_values(report.summary),
        ]
        for report in reports
    ]
    return [[*FIGURES, *CONDITIONS, *TOKENS], *table]


def write_spans(
    path: Path,
    recording: Recording,
    decimal_comma: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> int:
    """Writes one row for each span of each sample, and returns their number."""
    runs = [(run, run.spans.view()) for run in list(recording.runs)]
    total = sum(len(spans) for _, spans in runs)

    def lines() -> Iterator[str]:
        header = ("run", "iteration", "span", "host_ms", "cost_ms", "parent")
        yield _line(header, decimal_comma) + "\r\n"
        separator, written = ";" if decimal_comma else ",", 0
        for run, spans in runs:
            known = list(run.span_names)
            names = [_line([each], decimal_comma) for each in _span_paths(known)]
            parents = ["" if each.parent is None else names[each.parent] for each in known]
            for first in range(0, len(spans), CHUNK_ROWS):
                for sample, span, *times in spans[first : first + CHUNK_ROWS].tolist():
                    figures = (_cell(each, decimal_comma) for each in times)
                    cells = (str(run.number), str(sample), names[span], *figures, parents[span])
                    yield separator.join(cells) + "\r\n"
                    written += 1
                progress(written / total)

    _write(path, lines(), decimal_comma)
    return total


def _span_paths(names: Sequence[SpanName]) -> list[str]:
    """Names each span after its parents too, since one line may be reached in several ways."""
    paths: list[str] = []
    for each in names:
        paths.append(each.name if each.parent is None else f"{paths[each.parent]} > {each.name}")
    return paths


def write_results(path: Path, results: Sequence[Result], decimal_comma: bool) -> None:
    _write_table(path, results_table(results), decimal_comma)


def results_table(results: Sequence[Result]) -> list[list[Any]]:
    """Puts the probes' tables one below another, with each row naming its result."""
    columns: dict[str, None] = {}
    records = []
    for number, result in enumerate(results, 1):
        header, *rows = result_table(result)
        columns |= dict.fromkeys(header)
        about = dict(zip(RESULT, (number, result.kind, result.outcome), strict=True))
        records += [dict(zip(header, row, strict=True)) | about for row in rows]
    names = [*columns, *RESULT]
    return [names, *([*map(each.get, names)] for each in records)]


def _write_table(path: Path, rows: Iterable[Sequence[Any]], decimal_comma: bool) -> None:
    """Writes rows, of which the first is the header. None is an empty cell."""
    _write(path, (_line(row, decimal_comma) + "\r\n" for row in rows), decimal_comma)


def _write(path: Path, lines: Iterable[str], decimal_comma: bool) -> None:
    # The semicolon form is for Excel, which needs the byte-order mark to see UTF-8.
    encoding = "utf-8-sig" if decimal_comma else "utf-8"
    with (
        replacing(typed_path(path), CSV) as draft,
        draft.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        file.writelines(lines)


def _sample_lines(
    rows: Rows, first: int, summary: Summary, settings: str, decimal_comma: bool
) -> str:
    """Formats samples. Numbers need no quotes, so they bypass csv, which is four times slower."""
    timer = stopwatch_ms(rows, summary.conditions.settings.synchronize)
    index = np.arange(first, first + len(rows))
    columns = [index, *(timer if name == "timer_ms" else rows[name] for name in TIMES)]
    columns.append(rows["queued"])
    template = f"{summary.number},%d{',%.6f' * len(TIMES)},%d,"
    numbers = "\n".join(template % row for row in zip(*(c.tolist() for c in columns), strict=True))
    numbers = numbers.replace("nan", "").replace(",-1,", ",,")
    if decimal_comma:
        numbers = numbers.replace(",", ";").replace(".", ",")
    separator = ";" if decimal_comma else ","
    # Rows end in only a few ways. A kind's lowest bit is warm-up, and the others are the flags.
    kinds = (rows["flags"] & sum(FLAGS.values())) * 2 + (index < summary.warmup_iterations)
    endings = {}
    for kind in np.unique(kinds).tolist():
        flags = [_cell(bool(kind // 2 & flag)) for flag in FLAGS.values()]
        endings[kind] = separator.join([_cell(bool(kind & 1)), settings, *flags]) + "\r\n"
    lines = zip(numbers.split("\n"), kinds.tolist(), strict=True)
    return "".join(line + endings[kind] for line, kind in lines)


def _token_values(summary: Summary) -> list[Any]:
    if (tokens := summary.tokens) is None:
        return [None] * len(TOKENS)
    return [
        *(tokens.decoding.prompt_tokens, tokens.new_tokens, tokens.first_token_ms),
        *(tokens.median_ms, tokens.p90_ms, tokens.p99_ms, tokens.per_s, tokens.floor_ms),
        *(tokens.decoding.cache_bytes, summary.real_time_factor),
    ]


def condition_values(recording: Recording, conditions: Conditions) -> list[Any]:
    others = {
        "model": conditions.model.name,
        "input": describe_inputs(conditions.workload.inputs),
        "device": conditions.device.id,
        "torch": recording.environment and recording.environment.torch,
        "device_name": conditions.device.name,
        "emulated": conditions.device.emulated,
        "in_process": conditions.in_process,
        "random_weights": conditions.model.random_weights,
        "speedups": "+".join(conditions.settings.speedups),
    }
    return [
        others[name] if name in others else getattr(conditions.settings, name)
        for name in CONDITIONS
    ]


def _figure_values(report: RunReport) -> list[Any]:
    """Flattens a run's JSON, whose keys are the columns' names."""
    values = run_values(report)
    latency = values["latency_ms"] or {}
    values["latency_ms"] = latency.get("median")
    values |= {f"latency_{key}_ms": latency.get(key) for key in ("low", "high", "p90", "p99")}
    values |= {key: latency.get(key) for key in ("provisional", "source")}
    values["findings"] = " ".join(finding.id for finding in report.findings)
    return [values[name] for name in FIGURES]


def _line(values: Iterable[Any], decimal_comma: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=";" if decimal_comma else ",")
    writer.writerow(_cell(value, decimal_comma) for value in values)
    return text.getvalue().removesuffix("\r\n")


def _cell(value: Any, decimal_comma: bool = False) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        digits = f"{value:.6e}" if 0 < abs(value) < 1e-4 else f"{value:.6f}"
        return digits.replace(".", "," if decimal_comma else ".")
    text = shareable(str(value)).replace("\0", "")
    is_formula = isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula or text.startswith(("\t", "\r")) else text
