"""Recordings of watched scripts, made from an outline with exact costs."""

from dataclasses import replace

import numpy as np
from made_runs import make_run

from latencygui.probes.watch.result import Loop, Statement, Watch
from latencygui.probes.watch.spec import Toggles
from latencygui.records.plain import to_plain
from latencygui.records.recording import DeviceInfo, Recording, Result, SpanName
from latencygui.records.samples import SPAN
from latencygui.storage.recording_file import save_recording

CPU = DeviceInfo("cpu", "a CPU")


def parents_of(outline):
    """An outline maps each statement to its own ms. A leading dot puts it a level deeper."""
    latest = {-1: None}
    for index, text in enumerate(outline):
        depth = len(text) - len(text.lstrip("."))
        latest[depth] = index
        yield latest[depth - 1]


def totals_ms(outline, passes):
    costs = np.array([np.resize(np.array(ms, float), passes) for ms in outline.values()])
    for index, parent in reversed(list(enumerate(parents_of(outline)))):
        if parent is not None:
            costs[parent] += costs[index]
    return costs


def script_run(outline, number=1, passes=201, flags=0, kept=None, device=CPU, **settings):
    costs, parents = totals_ms(outline, passes), list(parents_of(outline))
    whole = costs[[parent is None for parent in parents]].sum(axis=0)
    columns = {"call_ms": whole, "event_ms": whole, "flags": flags}
    run = make_run(columns, number, name="cam.py", device=device, **settings)
    run.conditions = replace(run.conditions, is_script=True)
    run.span_names = [SpanName(f"cam.py:{n}", parent) for n, parent in enumerate(parents, 2)]
    spans = [
        (sample, span, ms, ms)
        for sample in range(passes)
        for span, ms in enumerate(costs[:, sample])
        if ms and (kept is None or kept(sample))
    ]
    run.spans.extend(np.array(spans, SPAN))
    return run


def record(path, outline, runs=None, loop=None, loops=(), ending="finished", **options):
    """Saves the runs, or one of the outline, with a watch whose figures are the outline's."""
    runs = runs or [script_run(outline, **options)]
    last = [run for run in runs if run.conditions.is_script][-1]
    steady = np.flatnonzero(last.samples.view()["flags"] == 0)[min(1, len(last.samples) - 1) :]
    means = totals_ms(outline, len(last.samples))[:, steady].mean(axis=1).tolist()
    file = str(path.with_suffix(".py"))
    statements = tuple(
        Statement(file, n + 2, n + 2, text.strip(". "), parent, "", n, 1.0, ms, ms, None)
        for n, (text, parent, ms) in enumerate(
            zip(outline, parents_of(outline), means, strict=True)
        )
    )
    pass_ms = sum(each.cost_ms for each in statements if each.parent is None)
    loop = loop or Loop(file, 1, "loop", "for frame in camera:", len(last.samples), 1.0)
    watch = Watch(
        **dict.fromkeys(("arguments", "excerpts", "findings", "notes"), ()),
        **dict.fromkeys(("exit_status", "interval_ms", "budget")),
        script=file,
        is_module=False,
        folder="",
        ending=ending,
        loop=loop,
        loops=(loop, *loops),
        run=last.number,
        steady_passes=len(steady),
        pass_ms=pass_ms,
        pass_host_ms=pass_ms,
        statements=statements,
        toggles=Toggles(),
        inert={},
        output="",
    )
    save_recording(Recording(runs=runs, results=[Result("watch", to_plain(watch))]), path)
    return path
