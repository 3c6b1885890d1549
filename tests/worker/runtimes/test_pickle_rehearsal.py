"""Files that take the paths of torch's known holes never reach its unpickler unasked.

Each is harmless: it only has the outline that the fixes for the holes look for.
"""

import io
import json
import pickle
import tarfile
from unittest import mock

import pytest
import torch
from checkpoint_samples import SAMPLES, as_bytes, replace_member, saved, vision, written
from loader_helpers import failure_of, fresh_imports, load, prepare  # noqa: F401
from torch import _weights_only_unpickler

LEGACY = {"_use_new_zipfile_serialization": False}


@pytest.fixture(autouse=True)
def old_torch():
    with mock.patch("torch.__version__", type(torch.__version__)("2.9.1")):
        yield


@pytest.fixture
def unpickler():
    with mock.patch.object(_weights_only_unpickler.Unpickler, "load", side_effect=OSError) as load:
        yield load


class SetsAnElement:
    """Unpickles as `tensor[0] = 1.0`."""

    def __reduce__(self):
        return (*torch.zeros(2).__reduce_ex__(2), None, None, iter([(0, 1.0)]))


def sets_an_element(**options):
    return lambda folder, name: saved(folder, {"x": SetsAnElement()}, name, **options)


def short_record(folder, name):
    path = saved(folder, {"x": torch.zeros(3)}, name)
    replace_member(path, "/data/0", bytes(8))
    return path


def also_a_tar(folder, name):
    """A tar's header starts with a name, and this name is an empty legacy checkpoint's start."""
    parts = (torch.serialization.MAGIC_NUMBER, 1001, {}, {}, [])
    start = b"".join(pickle.dumps(part, 3) for part in parts).replace(b"q\0", b"")
    member = tarfile.TarInfo(start.decode("latin-1"))
    data = member.tobuf(tarfile.USTAR_FORMAT, "latin-1") + bytes(1024)
    assert tarfile.is_tarfile(io.BytesIO(data))
    return written(folder, data, name)


ODD_FILES = {
    "sets an element": (sets_an_element(), "needs-trust"),
    "sets an element, legacy": (sets_an_element(**LEGACY), "needs-trust"),
    "sets an element, protocol 4": (sets_an_element(pickle_protocol=4), "needs-trust"),
    "short record": (short_record, "unreadable"),
    "also a tar": (also_a_tar, "needs-trust"),
}


@pytest.mark.parametrize("kind", ODD_FILES)
def test_an_odd_file_is_stopped_wherever_it_is_given(kind, tmp_path, unpickler):
    write, error = ODD_FILES[kind]
    path = write(tmp_path, "x.pt")
    assert failure_of(load, path).id == error
    assert failure_of(prepare, load("demo:rollout"), str(path)).id == "usage"
    shard = write(tmp_path, "w-00001-of-00002.bin")
    saved(tmp_path, {}, "w-00002-of-00002.bin")
    assert failure_of(load, shard).id == error
    write(tmp_path, "pytorch_model.bin")
    written(tmp_path, b'{"model_type": "gpt2"}', "config.json")
    assert failure_of(load, tmp_path).id == error
    unpickler.assert_not_called()


def test_a_file_inside_a_pickled_storage_is_checked_too(tmp_path):
    class Nested:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (as_bytes(SetsAnElement()),)

    with mock.patch("torch.load") as inner_load:
        assert failure_of(load, written(tmp_path, pickle.dumps(Nested()))).id == "unreadable"
    inner_load.assert_not_called()


def test_ordinary_files_need_no_consent_and_odd_ones_open_with_it(tmp_path):
    state = vision().state_dict()
    assert load(saved(tmp_path, state)).info.notes == ()
    path = saved(tmp_path, {"net": state, "x": SetsAnElement()})
    assert load(path, trust=True).info.name == "squeezenet1_1"


@pytest.mark.parametrize("detour", [None, "index", "config", "adapter"])
def test_cold_start_s_code_reads_only_the_files_that_were_checked(detour, tmp_path):
    path = SAMPLES["transformers_folder"](tmp_path).path
    if detour == "index":
        index = {"weight_map": {"x": "other.bin"}}
        written(tmp_path, json.dumps(index).encode(), "model.safetensors.index.json")
    elif detour == "config":
        config = json.loads((tmp_path / "config.json").read_text())
        config["transformers_weights"] = "adapter_model.bin"
        written(tmp_path, json.dumps(config).encode(), "config.json")
    elif detour == "adapter":
        written(tmp_path, b"{}", "adapter_config.json")
    loaded = load(path)
    steps = loaded.steps(prepare(loaded).workload)
    assert (f"kind.from_pretrained({str(tmp_path)!r}" in steps.read) == (detour is None)
