"""Runs for the analysis and storage tests: recorded on an NVIDIA H200, or made of given times."""

import csv

import numpy as np
from conftest import ROOT

from latencygui.findings.run_report import report_recording
from latencygui.probes.presenter import typed_result
from latencygui.records.folders import resource
from latencygui.records.model import ModelInfo
from latencygui.records.recording import Conditions, DeviceInfo, Recording, Run
from latencygui.records.samples import SAMPLE
from latencygui.records.settings import Settings
from latencygui.storage.recording_file import load_recording

GPU = DeviceInfo("cuda:0", "a GPU", queues_work=True)


def make_run(columns, number=1, cold=False, name="net", device=GPU, **settings):
    rows = np.zeros(len(columns["call_ms"]), SAMPLE)
    rows["event_ms"], rows["queued"] = np.nan, -1
    rows["start_ms"] = np.cumsum(columns["call_ms"]) - columns["call_ms"]
    for column, values in columns.items():
        rows[column] = values
    conditions = Conditions(
        Settings(device.id, **settings), device, ModelInfo(name, name), cold=cold
    )
    run = Run(number, conditions, outcome="finished")
    run.samples.extend(rows)
    return run


def trace(name, calls=None):
    with (ROOT / "tests" / "data" / "h200_traces.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["trace"] == name][:calls]
    names = ("start_ms", "call_ms", "wait_ms", "after_ms", "event_ms")
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in names}


def report_of(*runs):
    return report_recording(Recording(runs=list(runs)))[-1]


def ids(report):
    return [finding.id for finding in report.findings]


def launch_bound_call():
    """Returns the layers of the call that was profiled for the lesson."""
    return typed_result(load_recording(resource("lesson-profiler.latency")).latest("layers")).data
