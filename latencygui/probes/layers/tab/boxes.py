"""Where the boxes of the icicle chart and of the timeline go."""

from latencygui.probes.layers.present import Data, depths, percent, short_name, timeline_ms
from latencygui.probes.layers.tab.span_chart import Box, SpanChart
from latencygui.text.wording import duration

NS = 1e-6  # in ms
MOST_STREAM_ROWS = 6


def _label(rows: list[Data], number: int) -> str:
    name = short_name(rows, number)
    return f"{rows[number]['type']} {name}" if name.isdigit() else name


def draw_icicle(chart: SpanChart, data: Data, rows: list[Data]) -> None:
    """A layer is as wide as its total; what its children leave uncovered is its self time."""
    boxes, free_ms = [], dict[int | None, float]({None: 0.0})
    for number, (row, depth) in enumerate(zip(rows, depths(rows), strict=True)):
        free_ms[number] = start = free_ms[row["parent"]]
        free_ms[row["parent"]] = end = start + row["total_ms"]
        time = duration(row["total_ms"])
        tip = f"{row['path']} {row['type']}: {time}, {percent(row['total_ms'], data)} of the call"
        colour = "truth" if row["kind"] == "layer" else "muted"
        if end > start:
            label = f"{_label(rows, number)}  {time}"
            boxes.append(Box(depth, start, end, label, colour, tip, number))
    chart.show_boxes(boxes, max(data["total_ms"], free_ms[None]))


def draw_timeline(chart: SpanChart, data: Data, rows: list[Data]) -> None:
    timeline, levels, boxes = data["timeline"], depths(rows), []
    length_ms = timeline_ms(data)
    names, nobody = timeline["names"], len(data["layers"])

    def add(row: float, start: int, length: int, name: str, colour: str, owner: int | None) -> None:
        path = "" if owner is None or colour == "truth" else f", in {rows[owner]['path']}"
        whole = rows[owner]["path"] if owner is not None and colour == "truth" else name
        tip = f"{whole}{path}: {duration(length * NS)}"
        boxes.append(Box(row, start * NS, (start + length) * NS, name, colour, tip, owner))

    for start, length, owner in timeline["layers"]:
        add(1 + levels[owner], start, length, _label(rows, owner), "truth", owner)
    below = 2.0 + max(levels)
    if data["by"] == "module":
        for start, length, owner, name in timeline["operators"]:
            add(below, start, length, names[name], "after", nobody if owner < 0 else owner)
        below += 1
    operators = ", then operators" * (data["by"] == "module")
    if data["clock"] == "host":
        title = (
            f"Host: layers{operators}. A CPU has no second lane, since it computes as it is called."
        )
        chart.show_boxes(boxes, length_ms, [(0, title)])
        return

    returned = round(data["host_ms"] / NS)
    add(1, returned, round(length_ms / NS) - returned, "waiting", "muted", None)
    streams: dict[int, int] = {}
    top, links, gaps, busy_until = below + 2, [], [], 0
    if head_start := round((length_ms - data["total_ms"]) / NS):
        add(top, 0, head_start, "held back by us while the host gets ahead", "line", None)
        busy_until = head_start
    for start, length, owner, name, stream, launched in timeline["kernels"]:
        row = top + streams.setdefault(stream, len(streams) % MOST_STREAM_ROWS)
        owner = nobody if owner < 0 else owner
        add(row, start, length, names[name], "wait", owner)
        if launched is not None:
            links.append((owner, launched * NS, below, start * NS, row))
        gaps.append((busy_until, start - busy_until))
        busy_until = max(busy_until, start + length)
    gaps.append((busy_until, round(length_ms / NS) - busy_until))
    idle_row = top + max(streams.values(), default=0) + 1
    for start, length in gaps:
        # Gaps too short to see would be drawn a pixel wide, and look like more than they are.
        if length * NS > data["total_ms"] / 1000 and not timeline["left_out"]:
            add(idle_row, start, length, "idle", "muted", None)
    busy = duration(data["total_ms"] - data["idle_ms"])
    lanes = [
        (0.0, f"Host: layers{operators}. It launches for {duration(data['host_ms'])}."),
        (
            top - 1,
            f"Device: kernels by stream, then gaps. Busy {busy}, idle {duration(data['idle_ms'])}.",
        ),
    ]
    chart.show_boxes(boxes, length_ms, lanes, links)
