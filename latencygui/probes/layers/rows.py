"""Lays a profiled call out as the rows of a tree."""

from dataclasses import dataclass

from latencygui.probes.layers.arithmetic import with_descendants
from latencygui.probes.layers.result import KernelTotal, Layer, Part, ProfiledCall

LEAST_PART = 0.001  # of the call, for an operator to get a row


@dataclass(frozen=True)
class Row(Layer):
    """Holds one line of the tree: a layer, a part of one, a label, or time that belongs to none."""

    kind: str  # layer, unattributed, idle, operator or label
    name: str  # the path, less what its parent's already says
    depth: int
    cost_ms: float  # its total, and the idle time that it and its children caused
    share: float  # that cost, of the whole call

    @property
    def is_detail(self) -> bool:
        """Tells whether its time is also in a layer's own."""
        return self.kind in ("operator", "label")

    @property
    def source(self) -> str:
        return self.operators[0].source if self.is_detail else ""

    @property
    def own_cost_ms(self) -> float:
        if self.kind == "layer":
            return self.self_ms + (self.idle_ms or 0)
        return self.cost_ms

    @property
    def total_idle_ms(self) -> float:
        return self.cost_ms if self.kind == "idle" else self.cost_ms - self.total_ms


def tree_rows(call: ProfiledCall) -> list[Row]:
    """Returns the layers, then the rest of the call, then details. `self_ms` sums to the total."""
    rows: list[Row] = []

    def add(kind: str, layer: Layer, cost_ms: float, name: str = "") -> None:
        name, depth = name or layer.path, 0
        if layer.parent is not None:
            parent = rows[layer.parent]
            depth = parent.depth + 1
            if name.startswith((f"{parent.path}.", f"{parent.path}/")):
                name = name[len(parent.path) + 1 :]
        rows.append(Row(kind, name, depth, cost_ms, cost_ms / call.total_ms, **vars(layer)))

    def rest(path: str, ms: float, kernels: tuple[KernelTotal, ...] = ()) -> Layer:
        return Layer(path=path, type="", self_ms=ms, total_ms=ms, kernels=kernels)

    parents = [layer.parent for layer in call.layers]
    idle = with_descendants((layer.idle_ms or 0.0 for layer in call.layers), parents)
    for layer, idle_ms in zip(call.layers, idle, strict=True):
        add("layer", layer, layer.total_ms + idle_ms)
    unattributed = rest("(unattributed)", call.unattributed_ms, call.unattributed_kernels)
    add("unattributed", unattributed, call.unattributed_ms)
    if call.on_gpu:
        name = "(other idle time)" if call.charged_idle_ms else ""
        uncharged_ms = max(0.0, call.idle_ms - call.charged_idle_ms)
        add("idle", rest("(device idle)", call.idle_ms), uncharged_ms, name)
    for number, layer in enumerate(call.layers):
        for part in layer.operators:
            if part.cost_ms >= LEAST_PART * call.total_ms:
                name = part.name.removeprefix("aten::")
                name = f"{name}, {part.line}" if part.line else name
                add("operator", _as_layer(part, f"{layer.path}/{name}", number), part.cost_ms)
    for part in call.labels:
        add("label", _as_layer(part, f"“{part.name}”", None), part.cost_ms)
    return rows


def _as_layer(part: Part, path: str, parent: int | None) -> Layer:
    return Layer(
        path=path,
        type="your label" if parent is None else "operator",
        parent=parent,
        calls=part.calls,
        self_ms=0.0,
        total_ms=part.ms,
        host_ms=part.host_ms,
        operators=(part,),
    )
