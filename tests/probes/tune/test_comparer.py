"""The one comparer of outputs."""

import enum
import math

import numpy as np
import pytest
import torch

from latencygui.worker.comparer import Expected, can_be_compared
from latencygui.worker.comparer.values import copied, values_in


def difference(found, *wanted):
    expected = Expected([copied(values_in(each)) for each in wanted])
    return expected.difference(values_in(found))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pose(boxes, scores):
    return torch.stack([boxes.repeat(1, 5), boxes.repeat(1, 5), scores.repeat(1, 20)], 2).flatten(1)


LAYOUTS = {
    "columns": lambda boxes, scores: torch.cat([boxes, scores], 1),
    "rows": lambda boxes, scores: torch.cat([boxes, scores], 1).T[None],
    "one detection": lambda boxes, scores: torch.cat([boxes[0], scores[0]]),
    "many classes": lambda boxes, scores: torch.cat([boxes, scores / torch.arange(1, 81)], 1),
    "one score of many columns": lambda boxes, scores: torch.cat([boxes.repeat(1, 20), scores], 1),
    "one after the other": lambda boxes, scores: torch.cat([boxes.flatten(), scores.flatten()]),
    "flattened": lambda boxes, scores: torch.cat([boxes, scores], 1).flatten(),
    "no gap": lambda boxes, scores: torch.cat([boxes / torch.tensor([1, 5, 25, 125]), scores], 1),
    "padded": lambda boxes, scores: torch.cat([boxes, scores], 1).tril(-95),
    "pose": pose,
    "tiny beside one": lambda boxes, scores: torch.cat([boxes / 640 - 0.5, scores * 1e-5], 1),
    "a list": lambda boxes, scores: torch.cat([boxes, scores], 1).tolist(),
    "an array": lambda boxes, scores: torch.cat([boxes, scores], 1).numpy(),
    "a number": lambda boxes, scores: (boxes, scores[0].item()),
    "a numpy number": lambda boxes, scores: {"boxes": boxes, "score": scores.numpy()[0, 0]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_beside_boxes_are_judged_on_their_own_scale(layout):
    parts = [(torch.rand(100, 4) * 640, torch.rand(100, 1) / 2 + 0.45) for _ in range(5)]
    join, (boxes, scores) = LAYOUTS[layout], parts[0]
    wanted = [join(*each) for each in parts]
    assert difference(join(boxes, scores * 0), *wanted).error > 0.1
    assert difference(join(boxes, scores * 1.1), *wanted).error > 0.01
    assert 0 < difference(join(boxes.half().float(), scores.half().float()), *wanted).error < 1e-3


ENDINGS = {
    "logits": lambda y: y,
    "large logits": lambda y: y * 100,
    "relu": torch.relu,
    "softmax": lambda y: (y * 4).softmax(1),
    "sigmoid": lambda y: (y * 4 - 8).sigmoid(),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("shape", [(1, 1000), (1, 10), (8, 10), (1, 64, 7, 7)], ids=str)
def test_values_that_are_small_by_chance_are_no_parts(shape, ending):
    """Of 60 models whose outputs depend on the input much or little, next to none is rejected."""
    rejected = 0
    for share in (1, 0.1, 0.01) * 20:
        bias = torch.randn(1, shape[1], *[1] * len(shape[2:]))
        logits = [bias + share * torch.randn(shape) for _ in range(5)]
        rounded = logits[0] + 5e-4 * torch.randn(shape)
        rejected += difference(*map(ENDINGS[ending], [rounded, *logits])).error > 0.01
    assert rejected <= (0 if shape == (1, 1000) else 2)


def test_single_logits_near_zero_are_no_parts():
    logits = torch.randn(1, 1000).index_put_((torch.tensor(0), torch.arange(3)), torch.tensor(1e-9))
    for form in (torch.clone, torch.Tensor.tolist):
        found = difference(form(logits + 1e-3), form(logits))
        assert found.error == pytest.approx(1e-3 / float(logits.abs().max()), rel=1e-3)


Kind = enum.Enum("Kind", ["cat", "dog"])


@pytest.mark.parametrize(
    ("found", "wanted", "said"),
    [
        ({"label": "cat"}, {"label": "dog"}, "output['label'] is 'cat' and not 'dog'"),
        ((1001, True), (1000, True), "output[0] is 1001 and not 1000"),
        ((None,), (0.5,), "output[0] is None and not 0.5"),
        (np.array(["a", "b"]), np.array(["a", "c"]), "output[1] is 'b' and not 'c'"),
        ({"a"}, {"a", "b"}, "and not"),
        (Kind.cat, Kind.dog, "is 1 and not 2"),
        ({"a": 1}, {"a": 1, "b": 2}, "output['b'] is missing"),
        (torch.ones(2), torch.ones(3), "another shape"),
        (torch.ones(2).half(), torch.ones(2), "another dtype, float16 and not float32"),
        (torch.tensor([4, math.nan]), torch.tensor([4, 1.0]), "not finite"),
        (torch.tensor([4, 2, math.nan]), torch.tensor([4, 1, math.nan]), "off by 0.25"),
        (torch.tensor([4, 2j]), torch.tensor([4, 1j]), "off by 0.25"),
        (torch.tensor([4, 2]), torch.tensor([4, 1]), "off by 0.5"),
        (torch.eye(2).to_sparse(), torch.eye(2).to_sparse() * 2, "off by 0.5"),
        (torch.ones(2), torch.zeros(2), "not zero"),
    ],
)
def test_a_difference_is_named(found, wanted, said):
    worst = difference(found, wanted)
    assert worst.error > 0.1 and said in f"{worst.path} {worst.fault}"
    assert difference(wanted, wanted).error == 0


def test_zeros_and_nans_show_nothing():
    assert not can_be_compared(values_in([torch.zeros(3), math.nan, "ok"]))
    assert not can_be_compared(values_in(None))
    assert can_be_compared(values_in("cat"))
