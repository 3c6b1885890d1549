"""Finds examples that lie end to end in one flat tensor, as an EmbeddingBag takes its ids."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import torch

from latencygui.worker.runtimes.torch.inputs.fills import is_index
from latencygui.worker.runtimes.torch.inputs.lengths import LENGTH_NAME, Named
from latencygui.worker.runtimes.torch.inputs.stretching import stretched
from latencygui.worker.runtimes.torch.placement import held_modules

_OFFSETS_NAME = re.compile(r"(?:^|[_.])(offsets?|cu_seqlens)(?:$|[_.])", re.I)

# This has the new dividers and the flat tensors' new lengths, by their places among the tensors.
Cut = tuple[dict[int, torch.Tensor], dict[int, int]]


@dataclass(frozen=True)
class Row:
    """Holds one list of offsets or counts. A divider with two axes has several."""

    divider: int  # the place, among the call's tensors, of the one that holds this list
    form: Literal["starts", "starts and end", "counts"]
    counts: torch.Tensor
    flat: tuple[int, ...]  # the ids, and whatever has a value for each

    def written(self, counts: torch.Tensor) -> torch.Tensor:
        if self.form == "counts":
            return counts
        edges = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        return edges[:-1] if self.form == "starts" else edges


@dataclass(frozen=True)
class Bags:
    rows: list[Row]
    tensors: list[Any]  # of the example
    batch: int  # of the example, in which one item may have a bag for each of several features

    @property
    def places(self) -> list[int]:
        return sorted({place for row in self.rows for place in (row.divider, *row.flat)})

    def with_batch(self, batch: int) -> Cut:
        return self._cut([stretched(row.counts, (self._bags(row, batch),)) for row in self.rows])

    def with_ids(self, total: int) -> Cut:
        ends = (row.counts.cumsum(0) * total // row.counts.sum() for row in self.rows)
        return self._cut([each.diff(prepend=each.new_zeros(1)) for each in ends])

    def shapes(self, is_batch: bool, value: int) -> dict[int, tuple[int, ...]]:
        """Returns the shapes after `with_batch` or `with_ids`, even those too large for memory."""
        found: dict[int, tuple[int, ...]] = {}
        for row in self.rows:
            old = len(row.counts)
            new, total = self._bags(row, value) if is_batch else old, value
            if is_batch:  # Each bag is repeated from its own start up to the next one's.
                starts = [-(-index * new // min(old, new)) for index in range(min(old, new) + 1)]
                repeats = zip(row.counts.tolist(), starts, starts[1:], strict=False)
                total = sum(count * (end - start) for count, start, end in repeats)
            *outer, last = self.tensors[row.divider].shape
            found |= {row.divider: (*outer, last + new - old), **dict.fromkeys(row.flat, (total,))}
        return found

    def _bags(self, row: Row, batch: int) -> int:
        return len(row.counts) * batch // self.batch

    def _cut(self, counts: list[torch.Tensor]) -> Cut:
        written: dict[int, list[torch.Tensor]] = {}
        totals: dict[int, int] = {}
        for row, each in zip(self.rows, counts, strict=True):
            written.setdefault(row.divider, []).append(row.written(each))
            totals |= dict.fromkeys(row.flat, int(each.sum()))
        like = self.tensors
        return {
            place: (torch.stack(rows) if like[place].ndim == 2 else rows[0]).to(like[place])
            for place, rows in written.items()
        }, totals


def find_bags(named: Named, model: Any, was_seen: bool = False) -> Bags | None:
    """Finds bags by name, or by value if the model has or `was_seen` to use an EmbeddingBag."""
    tensors = [tensor for _, tensor in named]
    integers = [at for at, each in enumerate(tensors) if is_index(each) and each.ndim in (1, 2)]
    vectors = [at for at in integers if tensors[at].ndim == 1]
    layers = (part for module in held_modules(model).values() for part in module.modules())
    dividers = [at for at in integers if _OFFSETS_NAME.search(named[at][0])]
    if not dividers and (was_seen or any(isinstance(p, torch.nn.EmbeddingBag) for p in layers)):
        dividers = integers
    dividers = [at for at in dividers if _rises_from_zero(tensors[at])]
    if len(dividers) > 1 and set(dividers) >= set(vectors):  # The ids happen to be in order too.
        dividers.remove(max(dividers, key=lambda at: tensors[at].shape[-1]))
    if are_counts := not dividers:
        lengths = {len(tensors[at]) for at in vectors if not LENGTH_NAME.search(named[at][0])}
        counting = (at for at in vectors if LENGTH_NAME.search(named[at][0]))
        dividers = [at for at in counting if int(tensors[at].sum()) in lengths]
    lists = [(at, each) for at in dividers for each in torch.atleast_2d(tensors[at]).cpu().long()]
    ids = [at for at in vectors if at not in dividers]
    if not lists or not ids:
        return None
    if len(ids) != len(lists):  # Some have one value for each item, or share their offsets.
        ids = sorted(sorted(ids, key=lambda at: -len(tensors[at]))[: len(lists)])
    if len(ids) != len(lists):
        return None

    rows = []
    for (divider, values), own in zip(lists, ids, strict=True):
        total, others = len(tensors[own]), {*dividers, *ids} - {own}
        flat = tuple(
            at for at, each in enumerate(tensors) if each.shape == (total,) and at not in others
        )
        if are_counts:
            rows.append(Row(divider, "counts", values, flat))
        elif values[-1] == total:
            rows.append(Row(divider, "starts and end", values.diff(), flat))
        else:
            rows.append(Row(divider, "starts", values.diff(append=torch.tensor([total])), flat))
    if any(row.counts.min() < 0 for row in rows):
        return None
    count = min(len(row.counts) for row in rows)
    dense = (t.shape[0] for at, t in enumerate(tensors) if len(t.shape) > 1 and at not in dividers)
    return Bags(rows, tensors, next((size for size in dense if size and count % size == 0), count))


def _rises_from_zero(tensor: torch.Tensor) -> bool:
    return not tensor[..., 0].any() and bool((tensor.diff() >= 0).all())
