"""Holds the runs against the model's own log, and the files against the runs."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.stressing.call_log import LINES, TURNS_ENDED, CallLog
from latencygui.records.recording import Conditions, Recording, Run
from latencygui.records.samples import Rows
from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import load_recording

Problem = tuple[str, str]  # the check, and what it found
CHECKS = (
    *("hang", "error", "samples", "settings", "export", "save"),
    *("process", "thread", "descriptor", "folder", "memory"),
)
QUEUE_DEPTH = 12  # of cpu-queue, whose launched calls may not have run yet
SLACK_MS = 0.005  # for float32
OPEN_RACE_NS = 500_000_000


def check_runs(runs: Sequence[Run], logs: Path, opened_ns: Sequence[int]) -> Iterator[Problem]:
    """`runs` are all that the window ever held, in order; `opened_ns` is when it opened things."""
    by_log = {n: list(group) for n, group in itertools.groupby(runs, _log_number)}
    for path in logs.glob("*.calls"):
        log, own = CallLog(path), by_log.pop(int(path.stem), [])
        calls = log.calls()
        for turn, run in enumerate(own):
            logged = calls[calls["turn"] == turn]
            was_cut = turn == len(own) - 1 and turn >= log.header[TURNS_ENDED]
            found = [*_check_samples(run, logged, was_cut), *_check_settings(run, logged)]
            yield from ((check, f"load {path.stem}, turn {turn}: {text}") for check, text in found)
        # Open ends the worker at once, so a run that begins at that very moment is never shown.
        unseen = calls[calls["turn"] >= len(own)]
        if len(unseen) and not (
            unseen["turn"][-1] == len(own)
            and any(
                unseen["enter_ns"][0] > at - OPEN_RACE_NS > unseen["exit_ns"][-1] - 4 * OPEN_RACE_NS
                for at in opened_ns
            )
        ):
            yield "samples", f"load {path.stem}: {len(unseen)} calls are in no run"
    for number in by_log:
        yield "samples", f"the runs of load {number} have no log"


def check_passes(run: Run, log: Path) -> Iterator[Problem]:
    """Each of a script's passes is a sample, in order. Stop may cut the last one short."""
    slept_ms, samples = np.loadtxt(log), run.samples.view()
    count = min(len(samples), len(slept_ms))
    if abs(len(samples) - len(slept_ms)) > 1:
        yield "samples", f"{len(samples)} samples for {len(slept_ms)} passes of a script"
    elif (samples["call_ms"][:count] < slept_ms[:count] - SLACK_MS).any():
        yield "samples", "a script's sample is shorter than its pass"


def check_tokens(run: Run) -> Iterator[Problem]:
    """Each request has all its tokens, and they fit in it. A kill may keep the last one's back."""
    samples, spans, wanted = run.samples.view(), run.spans.view(), run.conditions.settings.generate
    whole = len(samples) if run.outcome in ("finished", "stopped") else max(0, len(samples) - 1)
    counts = np.bincount(spans["sample"], minlength=len(samples))
    sums_ms = np.bincount(spans["sample"], spans["host_ms"], minlength=len(samples))
    runs_later = run.conditions.device.emulated and not run.conditions.settings.synchronize
    if len(counts) > len(samples) or (counts[:whole] != wanted).any():
        yield "samples", f"requests for {wanted} tokens have {counts.tolist()}"
    elif not runs_later and (sums_ms > samples["call_ms"] + samples["wait_ms"] + SLACK_MS).any():
        yield "samples", "a request's tokens took longer than the request"


def _log_number(run: Run) -> int:
    return run.conditions.model.parameters or 0


def _check_samples(run: Run, calls: Rows, was_cut: bool) -> Iterator[Problem]:
    samples, conditions = run.samples.view(), run.conditions
    runs_later = conditions.device.emulated and not conditions.settings.synchronize
    # A kill may fall between a call and its stamp.
    allowed = range(-1, 1 + QUEUE_DEPTH * runs_later) if was_cut else range(1)
    if len(samples) - len(calls) not in allowed:
        yield "samples", f"{len(samples)} samples for {len(calls)} calls"
    if (np.diff(samples["start_ms"]) <= 0).any():
        yield "samples", "a sample is doubled or out of order"
    if not (count := min(len(samples), len(calls))):
        return
    samples, calls = samples[:count], calls[:count]
    enter, leave = ((calls[name] - calls["enter_ns"][0]) / 1e6 for name in ("enter_ns", "exit_ns"))
    if conditions.device.emulated and (samples["event_ms"] < leave - enter - SLACK_MS).any():
        yield "samples", "an event time is shorter than its call"
    if not runs_later:
        # One offset between the two clocks must put every call inside its own sample.
        end = samples["start_ms"] + samples["call_ms"]
        end += samples["wait_ms"] if conditions.device.emulated else 0
        if (leave - end).max() > (enter - samples["start_ms"]).min() + SLACK_MS:
            yield "samples", "the samples do not enclose their calls"


def _check_settings(run: Run, calls: Rows) -> Iterator[Problem]:
    conditions = run.conditions
    for name, claimed in _claims(conditions).items():
        if (calls[name] != claimed).any():
            yield "settings", f"{name} is given as {claimed}, and was {np.unique(calls[name])}"
    for name, times in LINES.items():
        between = np.diff(calls[name])
        if (between != times * conditions.is_on(name)).any():
            text = (
                f"{name} is given as {conditions.is_on(name)}, and came {np.unique(between)} times"
            )
            yield "settings", text


def _claims(conditions: Conditions) -> dict[str, int | None]:
    settings = conditions.settings
    return {
        "grad": settings.grad,
        "threads": settings.threads,
        "batch": conditions.workload.inputs[0].shape[0],
        "bits": int((settings.dtype or "")[-2:]),
        "cudnn_benchmark": conditions.is_on("cudnn_benchmark"),
        "kind": int(conditions.model.source[-2]),  # …:subject(1)
    }


def check_export(path: Path, recording: Recording, least: dict[int, int]) -> Iterator[Problem]:
    """It holds the start of each run: at least what there was when it was asked for."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for run in list(recording.runs):
        own = [row for row in rows if int(row["run"]) == run.number]
        samples, settings = run.samples.view()[: len(own)], run.conditions.settings
        if not (
            least.get(run.number, 0) <= len(own) == len(samples)
            and [int(row["iteration"]) for row in own] == list(range(len(own)))
            and all(
                _is_close([float(row[name] or "nan") for row in own], samples[name])
                for name in ("start_ms", "call_ms", "wait_ms", "after_ms", "event_ms")
            )
            and all(
                row[name] == str(getattr(settings, name)).lower()
                for row in own
                for name in (*LINES, "cudnn_benchmark", "grad", "threads", "dtype")
            )
        ):
            yield "export", f"run {run.number} of {path.name} is not what was measured"
    if any(int(row["run"]) > len(recording.runs) for row in rows):
        yield "export", f"{path.name} has a run that was not measured"


def _is_close(written: list[float], kept: NDArray[np.floating]) -> bool:
    return bool(np.allclose(written, kept, rtol=0, atol=1e-6, equal_nan=True))


def check_saved(path: Path, recording: Recording) -> Iterator[Problem]:
    def content(runs: Sequence[Run]) -> list[object]:
        return [
            (run.number, run.conditions, run.outcome, run.stretches, run.samples.view().tobytes())
            for run in runs
        ]

    if content(load_recording(path).runs) != content(shareable(recording.runs)):
        yield "save", f"{path.name} is not what was measured"
