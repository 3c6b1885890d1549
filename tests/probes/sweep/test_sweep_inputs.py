import pytest
import torch
from torch import nn, ones

from latencygui.probes.sweep.worker.input_axes import find_resizings
from latencygui.records.errors import Failure
from latencygui.worker.failures import is_out_of_memory
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments


def resizings(model, inputs, over, axes=()):
    return find_resizings(model, model, Arguments.of(inputs), over, axes)


def accepted_shapes(model, inputs, over, axes=()):
    for resizing in resizings(model, inputs, over, axes):
        call = resizing.inputs(7)
        try:
            model(*call.args, **call.kwargs)
        except RuntimeError:
            continue
        return " ".join("x".join(map(str, leaf.shape)) for leaf in call.leaves())
    return None


def anything(*args, **kwargs):
    return None


class Recurrent(nn.Module):
    """Its recurrent layer wants the sequence first, and is not its first layer."""

    def __init__(self, first, transposes=False):
        super().__init__()
        self.first, self.transposes, self.gru = first, transposes, nn.GRU(4, 3)

    def forward(self, x):
        y = self.first(x)
        return self.gru(y.transpose(0, 1) if self.transposes else y)


TOKENS = {"ids": ones(1, 5).long(), "mask": ones(1, 1, 5, 5).bool(), "at": torch.arange(5)}


@pytest.mark.parametrize(
    ("model", "inputs", "batch", "size"),
    [
        (anything, ones(2, 3, 8, 9), "7x3x8x9", "2x3x7x7"),
        (anything, ones(2, 8, 9, 3), "7x8x9x3", "2x7x7x3"),
        (
            anything,
            (ones(1), ones(1, 4, 8, 8), ones(1, 8, 8)),
            "7 7x4x8x8 7x8x8",
            "1 1x4x7x7 1x7x7",
        ),
        (anything, TOKENS, "7x5 7x1x5x5 5", "1x7 1x1x7x7 7"),
        (lambda x, weight: 0, (ones(4, 3, 4, 4),) * 2, "7x3x4x4 4x3x4x4", "4x3x7x7 4x3x4x4"),
        (lambda a, b: a @ b, (ones(4, 2, 4), ones(4, 4)), "7x2x4 4x4", "4x7x4 4x4"),
        (nn.Conv1d(4, 2, 1), ones(1, 4, 9), "7x4x9", "1x4x7"),
        (nn.GRU(4, 3), ones(9, 2, 4), "9x7x4", "7x2x4"),
        (Recurrent(nn.Linear(5, 4)), ones(2, 9, 5), "2x7x5", "7x9x5"),
        (Recurrent(nn.Linear(5, 4), transposes=True), ones(9, 2, 5), "7x2x5", "9x7x5"),
        (Recurrent(nn.Embedding(2, 4)), ones(9, 1).long(), "9x7", "7x1"),
        (
            nn.GRU(4, 3, batch_first=True),
            (ones(1, 9, 4), ones(1, 1, 3)),
            "7x9x4 1x7x3",
            "1x7x4 1x1x3",
        ),
        (anything, ([ones(3, 8, 9)],), " ".join(["3x8x9"] * 7), "3x7x7"),
    ],
)
def test_what_batch_and_size_change(model, inputs, batch, size):
    assert accepted_shapes(model, inputs, "batch") == batch
    assert accepted_shapes(model, inputs, "size") == size


def attending(x):
    """A function, whose layer takes the sequence first."""
    return nn.functional.scaled_dot_product_attention(*[x.transpose(0, 1)] * 3).transpose(0, 1)


@pytest.mark.filterwarnings("ignore")  # torch's notices that TorchScript is to go
@pytest.mark.parametrize("shape", [(9, 1, 4), (9, 2, 4), (2, 9, 4)], ids=str)
def test_the_batch_lies_along_the_axis_whose_entries_leave_each_other_alone(shape):
    x, gru = torch.randn(shape), Recurrent(nn.Identity())
    last_step, summing = (lambda x: gru(x)[0][-1]), (lambda x: x.cumsum(0))
    for model in (attending, last_step, summing, torch.jit.script(gru), torch.jit.trace(gru, x)):
        assert accepted_shapes(model, x, "batch") == f"{shape[0]}x7x4"
        assert accepted_shapes(model, x, "size") == f"7x{shape[1]}x4"
        assert resizings(model, x, "threads")[0].items(2) == shape[1]
    assert accepted_shapes(lambda x: x.cumsum(1), x, "batch") == f"7x{shape[1]}x4"
    assert accepted_shapes(nn.Conv1d(shape[1], 2, 1), x, "batch") == f"7x{shape[1]}x4"


@pytest.mark.parametrize("model", [anything, torch.sin, torch.sum])
def test_the_axis_is_asked_for_where_it_looks_sequence_first_and_does_not_show(model):
    x = torch.randn(9, 1, 4)
    for over, axis, shape in (("batch", 1, "9x7x4"), ("size", 0, "7x1x4")):
        with pytest.raises(Failure, match=f"--axes {axis}"):
            resizings(model, x, over)
        assert accepted_shapes(model, x, over, [axis]) == shape
    assert resizings(model, x, "threads")


@pytest.mark.parametrize(
    ("name", "given", "at_20"),
    [
        ("n", torch.tensor([8, 3]), [20, 8]),
        ("src_lengths", torch.tensor([6, 1], dtype=torch.int32), [15, 3]),
        ("lens", [8, 4], [20, 10]),
        ("seq_len", 8, 20),
        ("speaker", torch.tensor([6, 1]), [6, 1]),
        ("max_len", 5, 5),
        ("beams", 8, 8),
        ("lengths", torch.tensor([1.0, 0.5]), [1.0, 0.5]),  # shares of the whole
    ],
)
def test_lengths_follow_the_size_and_other_numbers_do_not(name, given, at_20):
    resizing = resizings(anything, {"x": ones(2, 8, 4), name: given}, "size")[0]
    assert torch.as_tensor(resizing.inputs(20).kwargs[name]).tolist() == at_20
    is_scaled = torch.as_tensor(given).tolist() != at_20
    assert (f"Scaled with it: {name}." in resizing.describe_changes()) == is_scaled


def test_a_tensor_that_is_passed_twice_stays_one():
    x = ones(1, 5, 4)
    query, key, weight = resizings(lambda q, k, weight: 0, (x, x, x), "batch")[0].inputs(3).args
    assert query is key and len(query) == 3 and weight is x


def test_names_inside_an_argument_count_too():
    batch = {"x": ones(2, 40, 4), "lengths": torch.tensor([30, 20]), "weight": ones(2, 40)}
    resizing = resizings(lambda batch: 0, (batch,), "size")[0]
    (made,) = resizing.inputs(10).args
    assert made["lengths"].tolist() == [8, 5] and made["weight"] is batch["weight"]
    assert (
        "of batch.x," in resizing.describe_changes()
        and "unchanged: batch.weight." in resizing.describe_changes()
    )


def test_sorted_lengths_stay_sorted_and_padding_stays_at_the_end():
    lengths = torch.tensor([4, 3, 1])
    inputs = (ones(3, 4, 2), torch.arange(4) < lengths[:, None], lengths)
    assert resizings(anything, inputs, "batch")[0].inputs(7).args[2].tolist() == [
        4,
        4,
        4,
        3,
        3,
        1,
        1,
    ]
    _, mask, longer = resizings(anything, inputs, "size", [1])[0].inputs(10).args
    assert longer.tolist() == [10, 8, 3] and torch.equal(mask, torch.arange(10) < longer[:, None])


def test_axes_can_be_named():
    assert accepted_shapes(anything, ones(1, 1, 80, 9), "size", [3]) == "1x1x80x7"
    with pytest.raises(Failure, match="no axis 4"):
        resizings(anything, ones(1, 1, 80, 9), "size", [4])
    with pytest.raises(Failure, match="no input whose batch"):
        resizings(anything, (), "batch")


@pytest.mark.parametrize("size", [1, 4, 5, 23])
def test_values_are_repeated_or_cut_and_the_layout_is_kept(size):
    image = torch.randn(2, 3, 5, 4).contiguous(memory_format=torch.channels_last)
    (made,) = resizings(anything, image, "size")[0].inputs(size).args
    cut = image[..., :size, :size]
    assert torch.equal(made, nn.functional.interpolate(cut, (size, size), mode="nearest"))
    assert made.is_contiguous(memory_format=torch.channels_last)


def test_an_input_that_cannot_be_allocated_is_a_shortage_of_memory():
    with pytest.raises((MemoryError, RuntimeError)) as caught:
        resizings(anything, ones(1, 3, 8, 8), "size")[0].inputs(10**12)
    assert is_out_of_memory(caught.value)
