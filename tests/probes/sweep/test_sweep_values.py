"""A larger input is as varied as a real one, and as valid, in a sweep and with varied shapes."""

import contextlib
import platform
from unittest import mock

import pytest
import torch
from torch import nn

from latencygui.probes.sweep.worker.input_axes import find_resizings
from latencygui.probes.sweep.worker.memory_limits import forbid_spilling
from latencygui.records.inputs import parse_input
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

ROWS = 100_000
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def swept(model, inputs, value, over="batch", typed=()):
    """Returns the arguments of the first resizing, which the model must accept."""
    specs = [parse_input(text) for text in typed]
    resizing = find_resizings(model, model, Arguments.of(inputs), over, (), specs)[0]
    call = resizing.inputs(value)
    model(*call.args, **call.kwargs)
    assert resizing._shapes(value) == [leaf.shape for leaf in call.leaves()]
    return call.args


def varied(model, inputs, count):
    """Returns the arguments of the last shape, which the shown code must make too."""
    prepared = adopt(model, inputs).prepare(CPU, None, (), count)
    variables = {"torch": torch, "device": CPU, "model": model, "inputs": inputs}
    exec(prepared.workload.setup_code, variables)
    args, shown = prepared.variants[-1][0], variables["variants"][-1]
    torch.testing.assert_close(args, shown if len(args) > 1 else (shown,), rtol=0, atol=0)
    model(*args)
    return args


either_way = pytest.mark.parametrize("grown", [swept, varied])


def variety(values):
    return len(values.unique()) / values.numel()


@pytest.mark.parametrize(
    "example",
    [
        torch.randint(ROWS, (1, 20), generator=torch.Generator().manual_seed(0)),
        torch.arange(20)[None],
        torch.tensor([[3, 1, 2]], dtype=torch.int32),
        torch.tensor([[0]]),
    ],
    ids=["drawn", "counted", "few", "one"],
)
def test_ids_cover_the_table(example):
    table = torch.randn(ROWS, 2)
    for model in (nn.EmbeddingBag(ROWS, 2), lambda ids: table[ids.long()]):
        (ids,) = swept(model, example, 400)
        assert variety(ids) > 0.9 and ids.dtype == example.dtype
        assert ids.float().mean() == pytest.approx(ROWS / 2, rel=0.12)
    assert variety(swept(nn.Embedding(ROWS, 2), example, 400, "size")[0]) > 0.9


def test_ids_keep_to_a_range_that_the_example_shows_or_the_user_typed():
    model = nn.EmbeddingBag(ROWS, 2)
    assert 400 < swept(model, torch.randint(500, (1, 20)), 400)[0].max() < 500
    assert 400 < swept(model, torch.tensor([[7]]), 400, typed=["1x1:int64:500"])[0].max() < 500


class Fields(nn.Module):
    """Each column has its own range, in a table of its own or in its part of one."""

    def __init__(self, shares_a_table):
        super().__init__()
        sizes = [ROWS + 13] if shares_a_table else [10, ROWS, 3]
        self.tables = nn.ModuleList(nn.Embedding(size, 2) for size in sizes)

    def forward(self, fields):
        if len(self.tables) == 1:
            return self.tables[0](fields + torch.tensor([0, 10, ROWS + 10]))
        return sum(table(fields[:, column]) for column, table in enumerate(self.tables))


@either_way
@pytest.mark.parametrize("shares_a_table", [False, True])
def test_each_column_keeps_to_its_own_table(shares_a_table, grown):
    (fields,) = grown(Fields(shares_a_table), torch.tensor([[7, 60_000, 2]]), 100)
    assert len(fields) == 100 and variety(fields[:, 1]) > 0.9


def test_padding_masks_positions_and_counts_stay_as_they_are():
    table = nn.Embedding(ROWS, 2)

    def model(a, b, c, d, e):
        return table(a) + table(b) + table(c)

    ids, durations = torch.tensor([[900, 5000, 70_000, 0, 0]]), torch.tensor([[5, 2, 9, 1, 3]])
    others = ((ids > 0).long(), torch.arange(5)[None], durations, torch.tensor([3]))
    new, *same = swept(model, (ids, *others), 50)
    assert variety(new[:, :3]) > 0.9 and new[:, :3].all() and not new[:, 3:].any()
    for made, example in zip(same, others, strict=True):
        assert torch.equal(made, example.expand_as(made))


@either_way
@pytest.mark.parametrize("edges", [[0], [0, 15], [0, 20], [0, 0, 5, 20]], ids=str)
def test_a_batch_of_flat_ids_is_a_count_of_bags(edges, grown):
    has_end = edges[-1] == 20
    model = nn.EmbeddingBag(ROWS, 2, mode="sum", include_last_offset=has_end)
    example, bags = (torch.randint(ROWS, (20,)), torch.tensor(edges), torch.ones(20)), len(edges)
    bags -= has_end
    ids, offsets, weights = grown(model, example, 60 if grown is swept else 61 - bags)
    assert len(model(ids, offsets, weights)) == 60
    assert len(ids) == len(weights) == 20 * 60 // bags and variety(ids) > 0.9
    assert offsets.diff().max() <= 20 and (offsets[-1] == len(ids)) == has_end


@pytest.mark.parametrize(("size", "edges"), [(4, [0, 3, 4]), (40, [0, 30, 40])])
def test_offsets_follow_the_count_of_ids(size, edges):
    model = nn.EmbeddingBag(ROWS, 2, include_last_offset=True)
    ids, offsets = swept(model, (torch.arange(20), torch.tensor([0, 15, 20])), size, "size")
    assert (len(ids), offsets.tolist()) == (size, edges)


@pytest.mark.parametrize("join", [list, torch.stack])
def test_several_tables_beside_dense_features(join):
    tables = [torch.randn(ROWS, 2), torch.randn(9, 2)]

    def model(dense, starts, sparse):
        return dense[:, :2] + sum(map(nn.functional.embedding_bag, sparse, tables, starts))

    sparse = [torch.randint(ROWS, (5,)), torch.tensor([4])]
    dense, starts, ids = swept(model, (torch.randn(1, 3), join([torch.tensor([0])] * 2), sparse), 3)
    assert (len(dense), [len(each) for each in ids]) == (3, [15, 3])
    assert [each.tolist() for each in starts] == [[0, 5, 10], [0, 1, 2]]


@either_way
def test_lengths_that_cut_flat_ids_still_sum_to_them(grown):
    def model(values, lengths):
        return values.split(lengths.tolist())

    values, lengths = grown(model, (torch.randint(ROWS, (7,)), torch.tensor([7])), 4)
    assert (len(values), lengths.tolist()) == (28, [7] * 4)


@either_way
def test_noise_is_drawn_anew_and_other_values_are_repeated(grown):
    for example in (torch.randn(1, 200), torch.rand(1, 200)):
        example[:, 150:] = 0
        (x,) = grown(torch.sin, example, 50)
        assert variety(x[:, :150]) > 0.8 and not x[:, 150:].any()
        assert x.std().item() == pytest.approx(example.std().item(), rel=0.1)
    for example in (torch.arange(200.0).div(9).sin()[None], torch.randn(1, 200).softmax(1)):
        assert torch.equal(grown(torch.sin, example, 50)[0], example.expand(50, -1))


def test_varied_shapes_repeat_the_example_for_a_model_that_refuses_new_ids():
    def model(ids):
        if (ids[:, -1] != 999).any():
            raise ValueError("each row must end in the end token")

    example = torch.tensor([[500, 300, 999]])
    assert torch.equal(varied(model, example, 5)[0], example.expand(5, -1))


@pytest.mark.parametrize(
    ("system", "release", "free", "own_limit", "limit"),
    [
        ("Windows", "11", 5, 1.0, 0.75),
        ("Linux", "5.15.153.1-microsoft-standard-WSL2", 5, 1.0, 0.75),
        ("Windows", "11", 5, 0.5, 0.5),
        ("Windows", "11", 7, 1.0, 0.999),
        ("Windows", "11", 0, 1.0, None),
        ("Linux", "6.8.0", 5, 1.0, None),
    ],
)
def test_a_gpu_that_would_spill_is_held_to_its_own_memory(system, release, free, own_limit, limit):
    card = {
        "mem_get_info": lambda device: (free, 8),
        "memory_reserved": lambda device: 1,
        "get_per_process_memory_fraction": lambda device: own_limit,
        "set_per_process_memory_fraction": (setter := mock.Mock()),
    }
    with (
        mock.patch.multiple(platform, system=lambda: system, release=lambda: release),
        mock.patch.multiple(torch.cuda, **card),
        contextlib.nullcontext() if free else pytest.raises(MemoryError),
    ):
        forbid_spilling(torch.device("cuda:0"))
    assert [each.args[0] for each in setter.call_args_list] == ([limit] if limit else [])
