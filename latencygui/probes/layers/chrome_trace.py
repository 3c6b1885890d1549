"""Writes the profiled call in the Chrome trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latencygui.probes.layers.result import ProfiledCall
from latencygui.records.plain import Json
from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import FileKind
from latencygui.storage.privacy import shareable

TRACE = FileKind("a trace", rb'\{"traceEvents"')  # Most .json files are something else.
HOST, DEVICE = 1, 2  # process ids


def write_chrome_trace(path: Path, call: ProfiledCall) -> None:
    document = {"traceEvents": list(_events(shareable(call))), "displayTimeUnit": "ms"}
    with replacing(path, TRACE) as draft:
        draft.write_text(json.dumps(document), encoding="utf-8")


def _events(call: ProfiledCall) -> Iterator[Json]:
    timeline, layers = call.timeline, call.layers
    total = round(call.timeline_ms * 1e6)
    yield _title("process", HOST, 1, "Host")
    yield _span("call", "call", 0, total)
    for start, length, owner in timeline.layers:
        yield _span("layer", layers[owner].path, start, length, type=layers[owner].type)
    if call.by == "module":  # Otherwise the operators are the layers.
        for start, length, _, name in timeline.operators:
            yield _span("operator", timeline.names[name], start, length)
    if not call.on_gpu:
        return
    returned = round(call.host_ms * 1e6)
    yield _span("wait", "waiting for the device", returned, total - returned)
    yield _title("process", DEVICE, 0, "Device")
    if head_start := total - round(call.total_ms * 1e6):
        yield _span("gate", "held back while the host gets ahead", 0, head_start) | {"pid": DEVICE}
    # Slices on one track must nest, but neighbours on a stream can overlap.
    ends: dict[tuple[int, int], int] = {}
    tracks: dict[tuple[int, int], int] = {}
    for number, (start, length, owner, name, stream, launched) in enumerate(timeline.kernels):
        lane = (stream, 0)
        while ends.get(lane, start) > start:
            lane = (stream, lane[1] + 1)
        ends[lane] = start + length
        if lane not in tracks:
            tracks[lane] = 10 + len(tracks)
            yield _title("thread", DEVICE, tracks[lane], f"Stream {stream}")
        place = {"pid": DEVICE, "tid": tracks[lane]}
        layer = layers[owner].path if owner >= 0 else None
        yield _span("kernel", timeline.names[name], start, length, layer=layer) | place
        if launched is not None:
            flow = {"cat": "launch", "name": "launch", "id": number + 1}
            yield flow | {"ph": "s", "ts": launched / 1e3, "pid": HOST, "tid": 1}
            yield flow | {"ph": "f", "bp": "e", "ts": start / 1e3} | place


def _span(kind: str, name: str, start_ns: int, length_ns: int, **args: Any) -> Json:
    times = {"ts": start_ns / 1e3, "dur": length_ns / 1e3}
    return {"ph": "X", "cat": kind, "name": name, "pid": HOST, "tid": 1, **times, "args": args}


def _title(of: str, process: int, thread: int, name: str) -> Json:
    return {"ph": "M", "name": f"{of}_name", "pid": process, "tid": thread, "args": {"name": name}}
