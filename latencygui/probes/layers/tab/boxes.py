"""Places the boxes of the icicle chart and of the timeline."""

from collections import defaultdict

from latencygui.probes.layers.arithmetic import NS
from latencygui.probes.layers.kernel_names import readable_name
from latencygui.probes.layers.result import ProfiledCall
from latencygui.probes.layers.rows import Row
from latencygui.probes.layers.tab.span_chart import Box, Link, SpanChart
from latencygui.text.wording import duration

MOST_STREAM_ROWS = 6
TYPE_COLOURS = ("truth", "wait", "after")  # for the types of layer that take the longest


def _label(row: Row) -> str:
    return f"{row.type} {row.name}" if row.name.isdigit() else row.name


def draw_icicle(chart: SpanChart, call: ProfiledCall, rows: list[Row]) -> None:
    """Draws each layer as wide as its total. What its children leave uncovered is its self time."""
    by_type: dict[str, float] = defaultdict(float)
    parents = {row.parent for row in rows if not row.is_detail}
    for number, row in enumerate(rows):
        if row.kind == "layer" and number not in parents:
            by_type[_type(call, row)] += row.cost_ms
    longest = sorted(filter(by_type.get, by_type), key=lambda name: -by_type[name])
    colours = dict(zip(longest, TYPE_COLOURS, strict=False))
    boxes = []
    free_ms: dict[int | None, float] = {None: 0.0}  # where the next child of each row starts
    for number, row in enumerate(rows):
        if row.kind == "label":
            continue
        free_ms[number] = start = free_ms[row.parent]
        free_ms[row.parent] = end = start + row.cost_ms
        time = duration(row.cost_ms)
        tip = f"{row.path} {row.source or row.type}: {time}, {row.share:.1%} of the call"
        colour = "line" if number in parents else colours.get(_type(call, row), "muted")
        if end > start:
            label = f"{_label(row)}  {time}"
            boxes.append(Box(row.depth + 1, start, end, label, colour, tip, number))
    whole = (
        "The call: each layer's kernels, and the GPU's wait for it" if call.on_gpu else "The call"
    )
    legend = [(f"{name} {duration(by_type[name])}", colour) for name, colour in colours.items()]
    chart.show_boxes(boxes, free_ms[None] or call.total_ms, [(0, whole)], legend=legend)


def _type(call: ProfiledCall, row: Row) -> str:
    return row.name if call.by == "operator" else row.type


def draw_timeline(chart: SpanChart, call: ProfiledCall, rows: list[Row]) -> None:
    timeline, boxes = call.timeline, []
    unattributed = len(call.layers)  # the number of its row in the tree

    def add(row: int, start: int, length: int, name: str, colour: str, owner: int | None) -> None:
        what = name
        if owner is not None:
            what = rows[owner].path if colour == "truth" else f"{name}, in {rows[owner].path}"
        tip = f"{what}: {duration(length * NS)}"
        boxes.append(Box(row, start * NS, (start + length) * NS, name, colour, tip, owner))

    for start, length, owner in timeline.layers:
        add(1 + rows[owner].depth, start, length, _label(rows[owner]), "truth", owner)
    host_title, below_host = "Host: layers", 2 + max(row.depth for row in rows if not row.is_detail)
    if call.by == "module":
        for start, length, owner, name in timeline.operators:
            owner = unattributed if owner < 0 else owner
            add(below_host, start, length, timeline.names[name], "after", owner)
        host_title += ", then operators"
        below_host += 1
    if not call.on_gpu:
        host_title += ". A CPU has no second lane, since it computes as it is called."
        chart.show_boxes(boxes, call.timeline_ms, [(0, host_title)])
        return

    returned, end = round(call.host_ms / NS), round(call.timeline_ms / NS)
    add(1, returned, end - returned, "waiting", "muted", None)
    streams: dict[int, int] = {}
    top, links, gaps = below_host + 2, [], []
    if busy_until := round(call.head_start_ms / NS):
        add(top, 0, busy_until, "held back by us while the host gets ahead", "line", None)
    for start, length, owner, name, stream, launched in timeline.kernels:
        row = top + streams.setdefault(stream, len(streams) % MOST_STREAM_ROWS)
        owner = unattributed if owner < 0 else owner
        add(row, start, length, readable_name(timeline.names[name]), "wait", owner)
        if launched is not None:
            links.append(Link(owner, launched * NS, below_host, start * NS, row))
        gaps.append((busy_until, start - busy_until))
        busy_until = max(busy_until, start + length)
    gaps.append((busy_until, end - busy_until))
    idle_row = top + max(streams.values(), default=0) + 1
    for start, length in gaps:
        if length > 0 and not timeline.left_out:
            add(idle_row, start, length, "idle", "muted", None)
    host_title += f". It launches for {duration(call.host_ms)}."
    busy, idle = duration(call.busy_ms), duration(call.idle_ms)
    device_title = f"Device: kernels by stream, then gaps. Busy {busy}, idle {idle}."
    chart.show_boxes(boxes, call.timeline_ms, [(0, host_title), (top - 1, device_title)], links)
