"""The profiled call of a `layers` result, in the Chrome trace format that Perfetto opens."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latencygui.probes.layers.present import timeline_ms
from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import TRACE
from latencygui.storage.privacy import shareable

HOST, DEVICE = 1, 2


def write_chrome_trace(path: Path, data: dict[str, Any]) -> None:
    document = {"traceEvents": list(_events(shareable(data))), "displayTimeUnit": "ms"}
    with replacing(path, TRACE) as draft:
        draft.write_text(json.dumps(document), encoding="utf-8")


def _events(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    timeline, layers = data["timeline"], data["layers"]
    names, total = timeline["names"], round(timeline_ms(data) * 1e6)
    yield _name("process", HOST, 1, "Host")
    yield _span("call", "call", 0, total)
    for start, length, owner in timeline["layers"]:
        yield _span("layer", layers[owner]["path"], start, length, type=layers[owner]["type"])
    if data["by"] == "module":  # or they are the layers
        for start, length, _, name in timeline["operators"]:
            yield _span("operator", names[name], start, length)
    if data["clock"] != "device":
        return
    returned = round(data["host_ms"] * 1e6)
    yield _span("wait", "waiting for the device", returned, total - returned)
    yield _name("process", DEVICE, 0, "Device")
    if head_start := total - round(data["total_ms"] * 1e6):
        yield _span("gate", "held back while the host gets ahead", 0, head_start) | {"pid": DEVICE}
    # Slices on one track must nest, but neighbours on a stream can overlap.
    ends: dict[tuple[int, int], int] = {}
    tracks: dict[tuple[int, int], int] = {}
    for number, (start, length, owner, name, stream, launched) in enumerate(timeline["kernels"]):
        lane = (stream, 0)
        while ends.get(lane, start) > start:
            lane = (stream, lane[1] + 1)
        ends[lane] = start + length
        if lane not in tracks:
            tracks[lane] = 10 + len(tracks)
            yield _name("thread", DEVICE, tracks[lane], f"Stream {stream}")
        place = {"pid": DEVICE, "tid": tracks[lane]}
        layer = layers[owner]["path"] if owner >= 0 else None
        yield _span("kernel", names[name], start, length, layer=layer) | place
        if launched is not None:
            flow = {"cat": "launch", "name": "launch", "id": number + 1}
            yield flow | {"ph": "s", "ts": launched / 1e3, "pid": HOST, "tid": 1}
            yield flow | {"ph": "f", "bp": "e", "ts": start / 1e3} | place


def _span(kind: str, name: str, start_ns: int, length_ns: int, **args: Any) -> dict[str, Any]:
    times = {"ts": start_ns / 1e3, "dur": length_ns / 1e3}
    return {"ph": "X", "cat": kind, "name": name, "pid": HOST, "tid": 1, **times, "args": args}


def _name(of: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": f"{of}_name", "pid": process, "tid": thread, "args": {"name": name}}
