import collections
import dataclasses
import os
import typing
from unittest import mock

import numpy as np
import pytest
import torch
from checkpoint_samples import digits, saved
from loader_helpers import assert_code_rebuilds, call, failure_of, fresh_imports, load, prepare  # noqa: F401
from PIL import Image
from torch import nn

from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.runtimes.torch.inputs import trial
from latencygui.worker.timing.rounds import Side
from latencygui.worker.timing.subject import Subject


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 2), nn.Linear(5, 2)

    def forward(self, a, b):
        return self.left(a) + self.right(b)


class Counting(nn.Sequential):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


@pytest.fixture(params=["forked", "on meta"])
def either_trial(request):
    with mock.patch.object(trial, "CAN_FORK", trial.CAN_FORK and request.param == "forked"):
        yield


@pytest.mark.parametrize(
    ("build", "specs"),
    [
        (digits, ("1x1x20x20",)),
        (lambda: nn.Conv1d(6, 6, 3, groups=3), ("1x6x128",)),
        (lambda: nn.Conv3d(2, 1, 1), ("1x2x16x112x112",)),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 2)), ("1x784",)),
        (lambda: nn.GRU(5, 2), ("128x1x5",)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), ("1x128x8",)),
        (lambda: nn.Embedding(7, 2), ("1x128:int64",)),
        (Pair, ("1x3", "1x5")),
    ],
)
def test_a_guess_runs_and_can_be_typed_back(build, specs, either_trial):
    loaded = adopt(build(), None)
    guessed = prepare(loaded)
    assert guessed.workload.input_specs == specs
    assert "first layer" in guessed.workload.input_origin
    torch.testing.assert_close(call(prepare(loaded, *specs)), call(guessed))


def test_guessing_leaves_the_first_call_and_the_random_numbers_alone(either_trial):
    model = Counting(*digits(), nn.BatchNorm1d(3))
    before = torch.get_rng_state()
    prepare(adopt(model, None), vary=3)
    assert (model.calls, int(model[4].num_batches_tracked)) == (0, 0)
    assert torch.equal(torch.get_rng_state(), before)


class Rescaling(Counting):
    def forward(self, x):
        return super().forward(x / 255 if x.max() > 100 else x)


class Positioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 4), nn.Embedding(16, 4)

    def forward(self, ids):
        return self.words(ids) + self.places(torch.arange(ids.shape[1], device=ids.device))


@pytest.mark.filterwarnings("ignore")  # TorchScript and quantization are deprecated.
@pytest.mark.parametrize(
    ("build", "spec"),
    [
        (lambda: Rescaling(*digits()), "1x1x20x20"),
        (lambda: torch.jit.script(digits()), "1x1x20x20"),
        (lambda: torch.ao.quantization.quantize_dynamic(digits()), "1x1x20x20"),
        (lambda: digits().forward, "1x1x20x20"),
        (Positioned, "1x16:int64"),
    ],
)
def test_a_guess_holds_where_meta_tensors_cannot_tell(build, spec, either_trial):
    model = build()
    assert prepare(adopt(model, None)).workload.input_specs == (spec,)
    assert getattr(model, "calls", 0) == 0


@pytest.mark.skipif(not trial.CAN_FORK, reason="needs fork")
def test_a_guess_touches_no_global_and_survives_a_crash():
    calls = []

    class Crashing(nn.Conv2d):
        def forward(self, x):
            calls.append(x)
            os._exit(1)

    assert "unchecked" in prepare(adopt(Crashing(3, 1, 1), None)).workload.input_origin
    assert not calls


def test_what_cannot_be_guessed_asks_for_a_shape():
    for model in (torch.tanh, nn.Sequential(nn.Linear(3, 4), nn.Linear(5, 6))):
        failure = failure_of(prepare, adopt(model, None))
        assert (failure.id, "--input" in failure.text) == ("needs-input", True)
    assert failure_of(prepare, adopt(Pair(), None), "1x3").id == "needs-input"


def test_token_ids_stay_within_the_vocabulary():
    loaded = adopt(nn.Embedding(7, 2), None)
    assert prepare(loaded, "4x500").variants[0][0][0].unique().tolist() == list(range(7))
    assert prepare(loaded, "4x500:int32:3").variants[0][0][0].unique().tolist() == [0, 1, 2]


def test_files_give_their_real_values(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    expected = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    Image.fromarray(pixels).save(tmp_path / "it's.png")
    np.save(tmp_path / "x.npy", expected.double().numpy())
    saved(tmp_path, {"input": expected}, "x.pt")
    model = nn.Conv2d(3, 1, 1)
    for name in ("it's.png", "x.npy", "x.pt"):
        prepared = prepare(adopt(model, None), str(tmp_path / name))
        torch.testing.assert_close(call(prepared), model(expected))
        assert_code_rebuilds(prepared, model=model)
    assert "absent.npy" in failure_of(prepare, adopt(model, None), "absent.npy").text


def test_varied_sizes_use_what_the_model_allows(either_trial):
    def shapes(model, inputs=None):
        prepared = prepare(adopt(model, inputs), vary=3)
        assert_code_rebuilds(prepared, model=model, inputs=inputs)
        return [tuple(args[0].shape) for args, _ in prepared.variants]

    image = torch.ones(1, 1, 32, 32)
    assert [shape[-1] for shape in shapes(nn.Conv2d(1, 1, 3), image)] == [32, 40, 48]
    assert [shape[-1] for shape in shapes(nn.PixelUnshuffle(16), image)] == [32, 64, 96]
    assert shapes(digits()) == [(batch, 1, 20, 20) for batch in (1, 2, 3)]
    assert shapes(nn.Embedding(5, 2)) == [(1, 128), (1, 127), (1, 126)]
    fixed = adopt(nn.Sequential(nn.Flatten(0), nn.Linear(4, 1)), torch.ones(2, 2))
    assert "one input size" in failure_of(prepare, fixed, vary=2).text


def test_inputs_past_the_limit_are_refused_before_allocating():
    loaded = adopt(lambda a, b: a, None)
    with mock.patch("torch.randn", side_effect=AssertionError):
        assert "limit" in failure_of(prepare, loaded, "40000x40000", "40000x40000").text


def test_the_rollout_feeds_itself():
    loaded = load("demo:rollout")
    prepared = prepare(loaded)
    assert loaded.info.feedback
    assert sum(isinstance(layer, nn.Conv2d) for layer in prepared.call) == 14
    assert call(prepared).shape == prepared.workload.inputs[0].shape == (1, 4, 48, 48)
    assert_code_rebuilds(prepared)


def test_preparing_again_moves_nothing():
    loaded = load("demo:rollout")
    for dtypes in ((None, "float32"), ("bfloat16", "bfloat16")):
        first = prepare(loaded, dtype=dtypes[0])
        with mock.patch.object(nn.Module, "to", side_effect=AssertionError):
            second = prepare(loaded, dtype=dtypes[1])
        assert second.variants[0][0][0] is first.variants[0][0][0]


def test_a_round_trip_through_half_precision_loses_nothing():
    loaded = load("demo:rollout")
    before = call(prepare(loaded))
    half = prepare(loaded, dtype="bfloat16")
    assert (call(half).dtype, half.workload.dtype) == (torch.bfloat16, "bfloat16")
    assert torch.equal(call(prepare(loaded)), before)


def test_a_spec_s_own_dtype_wins():
    prepared = prepare(adopt(torch.add, None), "2:float16", "2", dtype="float64")
    assert [info.dtype for info in prepared.workload.inputs] == ["float16", "float64"]


def test_an_input_that_the_model_overwrote_is_made_afresh():
    loaded = adopt(nn.ReLU(inplace=True), None)
    Side(Subject(loaded).prepare(Settings(inputs=("100",)))).time_calls(2)
    assert prepare(loaded, "100").variants[0][0][0].min() < 0


def test_release_restores_a_live_module_exactly():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout().eval()).double()
    inputs = torch.randn(4, 3).double()
    model(inputs).sum().backward()
    weight, gradient = model[0].weight, model[0].weight.grad.clone()
    state = {key: value.clone() for key, value in model.state_dict().items()}

    loaded = adopt(model, inputs)
    as_it_is = prepare(loaded)
    assert (as_it_is.call, as_it_is.workload.dtype, loaded.home_device) == (
        model,
        "float64",
        weight.device,
    )
    assert as_it_is.variants[0][0][0] is inputs
    assert not model[1].training
    model[1].running_mean += 1
    assert call(prepare(loaded, dtype="bfloat16")).dtype == torch.bfloat16
    loaded.release()

    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert model[0].weight is weight
    assert torch.equal(weight.grad, gradient)
    assert [layer.training for layer in model.modules()] == [True, True, True, False]


def test_nested_inputs_and_bound_methods_are_converted():
    @dataclasses.dataclass
    class Batch:
        rows: list

    class Net(nn.Linear):
        def encode(self, batch, extras):
            return self(batch.rows[0] + extras["shift"])

    model, inputs = Net(2, 1), (Batch([torch.ones(2)]), {"shift": torch.ones(2), "tag": "x"})
    prepared = prepare(adopt(model.encode, inputs), dtype="float64")
    assert call(prepared).dtype == torch.float64
    assert inputs[0].rows[0].dtype == torch.float32
    assert_code_rebuilds(prepared, model=model.encode, inputs=inputs)


def sameness(query, rest):
    """Its output tells which of its inputs are one tensor."""
    key, value = rest["pair"]
    return query + 10 * (query is key) + 100 * (query is value)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("options", [{}, {"dtype": "float64"}, {"vary": 3}])
def test_a_tensor_that_is_passed_twice_stays_one_and_its_equal_does_not(
    options, from_file, tmp_path
):
    x = torch.zeros(1, 4, 2)
    inputs = (x, {"pair": [x, x.clone()]})
    torch.save(inputs, tmp_path / "inputs.pt")
    specs = [str(tmp_path / "inputs.pt")] * from_file
    prepared = prepare(adopt(sameness, None if from_file else inputs), *specs, **options)
    for (query, rest), _ in prepared.variants:
        assert [each is query for each in rest["pair"]] == [True, False]
    assert_code_rebuilds(prepared, model=sameness, inputs=inputs)


def test_typed_shapes_keep_the_example_s_sameness_and_guessed_ones_have_none():
    x, attention = torch.ones(3, 1, 4), nn.MultiheadAttention(4, 2)

    def tensors(inputs, *specs):
        prepared = prepare(adopt(attention, inputs), *specs)
        assert_code_rebuilds(prepared, model=attention)
        return len({*map(id, prepared.variants[0][0])})

    assert tensors((x, x, x), "5x1x4", "5x1x4", "5x1x4") == 1
    assert tensors((x, x, x), "2x1x4", "5x1x4", "5x1x4") == 2
    assert tensors((x, x + 1, x + 1), "5x1x4", "5x1x4", "5x1x4") == 3
    assert tensors(None) == tensors(None, "5x1x4", "5x1x4", "5x1x4") == 3


def test_the_code_for_varied_shapes_keeps_the_example_s_classes_and_objects():
    batch = dataclasses.make_dataclass("Batch", ["rows"])
    pair = collections.namedtuple("Pair", ["left", "scale"])

    def model(first, second):
        return first.rows + second.left * second.scale.value

    inputs = (batch(torch.ones(1, 2)), pair(torch.ones(1, 2), mock.Mock(value=3)))
    prepared = prepare(adopt(model, inputs), vary=3)
    assert [len(call(prepared, variant=each)) for each in range(3)] == [1, 2, 3]
    assert_code_rebuilds(prepared, model=model, inputs=inputs)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("kind", [torch.tensor, list])
def test_varied_shapes_keep_the_example_s_values_and_scale_its_lengths(kind, from_file, tmp_path):
    def model(x, mask, lengths):
        return nn.utils.rnn.pack_padded_sequence(x * mask[..., None], lengths, True).data

    inputs = (torch.randn(2, 8, 5), torch.arange(8) < torch.tensor([[8], [6]]), kind([8, 6]))
    torch.save(inputs, tmp_path / "inputs.pt")
    specs = [str(tmp_path / "inputs.pt")] * from_file
    prepared = prepare(adopt(model, None if from_file else inputs), *specs, vary=3)
    assert torch.equal(call(prepared), model(*inputs))
    for ((_, mask, lengths), _), wanted in zip(prepared.variants, (6, 12, 18), strict=True):
        assert mask.sum(1).tolist() == list(lengths) == [wanted // 3 * 4, wanted]
    assert_code_rebuilds(prepared, model=model, inputs=inputs)


def test_varied_shapes_keep_channels_last():
    x = torch.randn(2, 4, 5, 5).contiguous(memory_format=torch.channels_last)
    prepared = prepare(adopt(torch.sin, x), vary=3)
    assert [args[0].stride(3) for args, _ in prepared.variants] == [4, 4, 4]
    assert_code_rebuilds(prepared, model=torch.sin, inputs=x)


class Dotted(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclasses.dataclass(frozen=True)
class Counted:
    rows: torch.Tensor
    count: int = dataclasses.field(init=False, default=1)
    keys: str = "a field, which makes it no mapping"
    KIND: typing.ClassVar[str] = "counted"


@pytest.mark.parametrize("batch", [Dotted(rows=torch.ones(1, 2)), Counted(torch.ones(1, 2))])
def test_the_code_passes_the_class_that_was_timed(batch):
    def model(batch):
        return batch.rows + 1

    prepared = prepare(adopt(model, (batch,)), dtype="float64")
    assert call(prepared).dtype == torch.float64
    assert_code_rebuilds(prepared, model=model, inputs=(batch,))


def test_a_factory_may_give_a_dataclass_as_the_one_argument(tmp_path):
    (tmp_path / "made.py").write_text(
        "import dataclasses, torch\n"
        "Batch = dataclasses.make_dataclass('Batch', ['rows'])\n"
        "def build():\n"
        "    return (lambda batch: batch.rows + 1), Batch(torch.ones(2))\n"
    )
    prepared = prepare(load(f"{tmp_path / 'made.py'}:build"))
    assert call(prepared).tolist() == [2, 2]
    assert_code_rebuilds(prepared)
