"""Reads an ONNX file's inputs and weights, and checks that the file and its data are whole."""

import math
import mmap
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from latencygui.records.inputs import FLOATING_DTYPES
from latencygui.worker.runtimes.onnx.protobuf import Damaged, Message
from latencygui.worker.runtimes.torch.failures import GET_AGAIN, refusal
from latencygui.worker.runtimes.torch.formats import files

# The numbers in this file are those of onnx.proto.
_DTYPES = {
    **{1: "float32", 10: "float16", 11: "float64", 9: "bool"},
    **{2: "uint8", 3: "int8", 5: "int16", 6: "int32", 7: "int64"},
}
# For each kind of message, these fields lead to tensors.
_WAYS_TO_TENSORS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_EXTERNAL = 1


@dataclass(frozen=True)
class GraphInput:
    name: str
    dtype: str
    # Each is a size, a name, or "" if it has neither. None leaves even their number open.
    dimensions: tuple[int | str, ...] | None
    table_rows: int | None = None  # of the table in which its values are looked up

    def __str__(self) -> str:
        if self.dimensions is None:
            return f"{self.name} of any shape"
        return f"{self.name} [{', '.join(str(d) or '?' for d in self.dimensions)}]"


@dataclass(frozen=True)
class Graph:
    inputs: tuple[GraphInput, ...]
    parameters: int
    dtype: str  # in which it computes, apart from quantized nodes
    is_quantized: bool

    @property
    def dimension_names(self) -> list[str]:
        every = (d for each in self.inputs for d in each.dimensions or ())
        return list(dict.fromkeys(d for d in every if d and isinstance(d, str)))


def read_graph(path: Path) -> Graph:
    with files.opened(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            model = Message(data, range(len(data)))
            graph = model.message(7)
            if graph is None or not model.messages(8):  # The operator sets follow the graph.
                raise Damaged
            return _describe(path, graph, list(_tensors(model, "model")))
        except (Damaged, RecursionError) as error:
            cause = "is an ONNX model that is cut off or damaged"
            raise refusal(path, cause, GET_AGAIN) from error


def _describe(path: Path, graph: Message, tensors: list[Message]) -> Graph:
    elements: Counter[str] = Counter()
    for tensor in tensors:
        elements[_DTYPES.get(tensor.integer(2) or 0, "other")] += math.prod(tensor.integers(1))
        if tensor.integer(14) == _EXTERNAL:
            _check_external(path, {entry.text(1): entry.text(2) for entry in tensor.messages(13)})
    del elements["int64"], elements["bool"]  # These are shapes, indices and masks.
    weights = {each.text(8): each.integers(1) for each in graph.messages(5)}
    lookups = (node.texts(1) for node in graph.messages(1) if node.text(4) == "Gather")
    rows = {each[-1]: weights[each[0]][0] for each in lookups if each and weights.get(each[0])}
    # Older files list their weights among the inputs.
    inputs = tuple(
        _read_input(path, each, rows.get(each.text(1)))
        for each in graph.messages(11)
        if each.text(1) not in weights
    )
    dtypes = [*(name for name, _ in elements.most_common()), *(each.dtype for each in inputs)]
    return Graph(
        inputs,
        parameters=elements.total(),
        dtype=next((name for name in dtypes if name in FLOATING_DTYPES), "float32"),
        is_quantized=2 * (elements["int8"] + elements["uint8"]) > elements.total(),
    )


def _tensors(message: Message, kind: str) -> Iterator[Message]:
    if kind == "tensor":
        yield message
        return
    for number, inner in _WAYS_TO_TENSORS[kind].items():
        for each in message.messages(number):
            yield from _tensors(each, inner)


def _read_input(path: Path, value: Message, table_rows: int | None) -> GraphInput:
    kind = value.message(2)
    tensor = kind.message(1) if kind else None
    if tensor is None or (dtype := _DTYPES.get(tensor.integer(1) or 0)) is None:
        cause = f"takes {value.text(1)}, which is no tensor of {', '.join(_DTYPES.values())}"
        raise refusal(path, cause, "Time a function that calls it, as FILE.py:NAME.")
    shape = tensor.message(2)
    dimensions = tuple(map(_read_dimension, shape.messages(1))) if shape else None
    return GraphInput(value.text(1), dtype, dimensions, table_rows)


def _read_dimension(dimension: Message) -> int | str:
    size = dimension.integer(1)
    return dimension.text(2) if size is None or size < 0 else size


def _check_external(path: Path, entries: dict[str, str]) -> None:
    location = entries.get("location", "")
    numbers = [entries.get(key, "0") for key in ("offset", "length")]
    if not location or "\0" in location or not all(n.isdecimal() and len(n) < 20 for n in numbers):
        raise Damaged
    folder, where = path.parent, f"keeps weights in {location!r}"
    data = Path(os.path.realpath(folder / location))
    # In a hub's cache the model and its data are both links, into one other folder.
    homes = (folder.resolve(), path.resolve().parent)
    climbs = Path(location).anchor or Path(os.path.normpath(location)).parts[:1] == ("..",)
    if climbs or not any(map(data.is_relative_to, homes)):
        cure = "That is never read. Save the model again with its data beside it."
        raise refusal(path, f"{where}, which points outside its folder", cure)
    if not os.path.isfile(data):  # noqa: PTH113  (Path would raise for a name that is too long)
        place = "this link, or open the link's target" if path.is_symlink() else "the model"
        raise refusal(path, f"{where}, which is missing", f"Put that file beside {place}.")
    if (size := data.stat().st_size) < (needed := sum(map(int, numbers))):
        cause = f"{where}, which is cut off: it has {size:,} bytes of at least {needed:,}"
        raise refusal(path, cause, GET_AGAIN)
