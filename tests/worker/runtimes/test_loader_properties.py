"""Seeded: whatever is typed or opened ends in a result or in a Failure."""

import functools
import io
import json
import lzma
import pickle
from unittest import mock

import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from loader_helpers import failure_of, load

from latencygui.records.errors import Failure
from latencygui.records.inputs import InputSpec, parse_input, split_inputs
from latencygui.worker.runtimes.torch.formats.pickles.scan import scan_pickle

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
shapes = st.lists(st.integers(1, 30), min_size=1, max_size=6).map(tuple)
pieces = st.sampled_from(
    [*"0179x×,()[]:=; -.²٣", "torch.Size", "int64", "a", ".npy", "int(", "9" * 30]
)


@seeded
@given(shapes)
def test_every_way_of_typing_a_shape_means_the_same(shape):
    texts = [separator.join(map(str, shape)) for separator in ("x", ",", " ", "×", " x ", ", ")]
    for text in (*texts, str(shape), str(list(shape)), str(torch.Size(shape))):
        assert parse_input(text) == InputSpec(shapes=(shape,))
        assert parse_input(f"ids = {text}:long") == InputSpec("tensor", "ids", (shape,), "int64")


@settings(seeded, max_examples=1500)
@given(st.text() | st.lists(pieces, max_size=12).map("".join))
def test_any_text_gives_a_spec_that_round_trips_or_a_usage_error(text):
    try:
        spec = parse_input(text)
    except Failure as failure:
        assert failure.id == "usage"
    else:
        assert parse_input(str(spec)) == spec


@pytest.mark.parametrize(
    "text",
    ["", "1x0x3", "1x-3", "1xx3", "1.5x2", "Nx3", "2x2:float7", "99999x99999", "1x" * 20 + "1"],
)
def test_a_bad_shape_is_refused(text):
    assert failure_of(parse_input, text).id == "usage"


def test_paths_lists_and_several_specs():
    assert parse_input(r"mask=C:\data\a.NPY").path == r"C:\data\a.NPY"
    assert parse_input("[3x4x5, 3x6x7]").shapes == ((3, 4, 5), (3, 6, 7))
    assert split_inputs(" 1, 3 ; mask=1x8:bool;") == ("1, 3", "mask=1x8:bool")


def _seeds():
    state = {"a.weight": torch.ones(2, 2), "a.bias": torch.ones(2)}
    seeds = [safetensors.torch.save(state), pickle.dumps(state), b"PK\x03\x04", b"\x80\x02", b""]
    for options in ({}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}):
        torch.save(state, buffer := io.BytesIO(), **options)
        seeds.append(buffer.getvalue())
    return seeds


@pytest.fixture(scope="module")
def unpacks_once():
    """Each file that fits no network would otherwise unpack the list of all their keys."""
    with mock.patch("lzma.decompress", functools.cache(lzma.decompress)):
        yield


@pytest.mark.usefixtures("unpacks_once")
@settings(seeded, max_examples=600)
@given(
    seed=st.sampled_from(_seeds()),
    edits=st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=4)), max_size=4),
    length=st.none() | st.integers(0, 2000),
)
def test_any_damaged_file_gets_a_clear_error(tmp_path_factory, seed, edits, length):
    data = bytearray(seed)
    for place, replacement in edits:
        place %= len(data) + 1
        data[place : place + len(replacement)] = replacement
    path = tmp_path_factory.getbasetemp() / "damaged.pt"
    path.write_bytes(data[:length])
    failure = failure_of(load, path)
    assert failure.id in ("unreadable", "needs-trust", "needs-architecture")
    assert "damaged.pt" in failure.text
    json.dumps(failure.to_plain())


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@settings(seeded, max_examples=150)
@given(values, st.integers(2, 5))
def test_rewriting_a_pickle_keeps_its_value(value, protocol):
    content = [value, value, torch.Size([1]), torch.float16, "torch"]
    scan = scan_pickle(io.BytesIO(pickle.dumps(content, protocol)))
    assert pickle.loads(scan.rewritten) == content
    assert {"torch.Size", "torch.float16"} <= scan.names.keys()
