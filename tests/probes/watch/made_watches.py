"""Makes up the recording of a watch on a GPU, for what only a GPU or a very long run shows."""

import numpy as np
from made_runs import GPU

from latencygui.probes.watch.result import Budget, Excerpt, Loop, Statement, Watch
from latencygui.probes.watch.spec import Toggles
from latencygui.records.model import ModelInfo
from latencygui.records.plain import to_plain
from latencygui.records.recording import Conditions, Recording, Result, Run, SpanName
from latencygui.records.samples import INSPECTED, SAMPLE, SPAN
from latencygui.records.script import LineFinding
from latencygui.records.settings import Settings

SOURCE = """\
def prepare(frame):
    frame = cv2.resize(frame, (640, 640))
    return torch.from_numpy(frame).cuda()

while True:
    ok, frame = camera.read()
    x = prepare(frame)
    scores = model(x)
    # This waits for the model.
    kept = scores[scores > 0.5]
    save(kept)""".splitlines()
# Each statement has its line, its parent, its cost and its host time.
STATEMENTS = (
    (6, None, 4.0, 4.0),
    (7, None, 3.0, 3.0),
    (2, 1, 2.0, 2.0),
    (3, 1, 1.0, 1.0),
    (8, None, 20.0, 1.0),
    (10, None, 1.0, 20.0),
    (11, None, 2.0, 2.0),
)
RESIZE, MODEL, MASK, SAVE = 2, 4, 5, 6  # their spans
PASS_MS = 30.0


def make_passes(count, delays=None, inspected=(), kept=None, number=1, events=True):
    """`delays` gives a pass's slow span and its extra time. Only `kept` passes have spans."""
    times = np.tile(np.array([each[2:] for each in STATEMENTS], "f4"), (count, 1, 1))
    rows = np.zeros(count, SAMPLE)
    rows["call_ms"], rows["queued"] = PASS_MS, -1
    for index, (span, ms) in (delays or {}).items():
        rows["call_ms"][index] += ms
        while span is not None:
            times[index, span] += ms
            span = STATEMENTS[span][1]
    rows["event_ms"] = rows["call_ms"] if events else np.nan
    rows["start_ms"] = np.cumsum(rows["call_ms"], dtype="f8") - rows["call_ms"]
    rows["flags"][list(inspected)] = INSPECTED
    spans = np.zeros((count, len(STATEMENTS)), SPAN)
    spans["sample"], spans["span"] = np.indices(spans.shape)
    spans["cost_ms"], spans["host_ms"] = times[..., 0] if events else np.nan, times[..., 1]
    settings = Settings(GPU.id, synchronize=False, cuda_events=events)
    conditions = Conditions(settings, GPU, ModelInfo("camera.py", "camera.py"), is_script=True)
    run = Run(number, conditions, outcome="finished")
    run.samples.extend(rows)
    run.spans.extend((spans if kept is None else spans[kept]).ravel())
    run.span_names = [SpanName(f"camera.py:{line}", parent) for line, parent, *_ in STATEMENTS]
    return run


def make_watch(run, file="/opt/camera.py", arguments=()):
    loop = Loop(file, 5, "loop", SOURCE[4], len(run.samples), PASS_MS * len(run.samples))
    statements = tuple(
        Statement(
            *(file, line, line, SOURCE[line - 1].strip(), parent, "prepare" if parent else ""),
            *(span, 1.0, host_ms, cost_ms, cost_ms, span == MODEL),
        )
        for span, (line, parent, cost_ms, host_ms) in enumerate(STATEMENTS)
    )
    text = "It reads 20.0 ms on a host clock, and costs 1.00 ms. Speed up line 8."
    return Watch(
        script=file,
        is_module=False,
        arguments=arguments,
        folder=file.rpartition("/")[0],
        ending="stopped",
        exit_status=None,
        loop=loop,
        loops=(loop, Loop(file, 1, "function", SOURCE[0], len(run.samples), 300.0)),
        run=run.number,
        steady_passes=len(run.samples) - 1,
        pass_ms=PASS_MS,
        pass_host_ms=PASS_MS,
        interval_ms=(29.9, 30.1),
        statements=statements,
        excerpts=(Excerpt(file, 5, tuple(SOURCE[4:])), Excerpt(file, 1, tuple(SOURCE[:3]))),
        findings=(LineFinding("absorbs-wait", "This line only waits", text, file, 10),),
        budget=Budget(30.0, 1000 / 30, 0.02),
        toggles=Toggles(),
        inert={},
        notes=(),
        output="",
    )


def make_recording(runs, watch):
    result = Result("watch", to_plain(watch), runs[0].conditions, outcome="stopped")
    return Recording(model=runs[0].conditions.model, runs=list(runs), results=[result])
