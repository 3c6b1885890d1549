"""A winner's files, from the worker's messages to the user's folder."""

import gc
import types
from pathlib import Path

import pytest
import torch
from winners_folder import run_moved

from latencygui.engine.received_files import ReceivedFiles
from latencygui.probes.tune.out_folder import check_folder, write_folder
from latencygui.probes.tune.worker.scripts import Scripts
from latencygui.protocol.file_messages import CHUNK_BYTES, file_messages
from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.timing.subject import Subject

TUNE = types.SimpleNamespace(outside_paths=())


@pytest.fixture
def sent(tmp_path):
    def send(contents):
        files = ReceivedFiles()
        for name, content in contents.items():
            (tmp_path / "source").write_bytes(content)
            for message in file_messages(name, tmp_path / "source"):
                assert len(message["data"]) < 2 * CHUNK_BYTES
                files.receive(message)
        return files

    return send


def contents_of(folder):
    return {each.name: each.read_bytes() for each in folder.glob("[!.]*")}


def test_a_folder_is_written_again_but_nothing_of_the_users_is_lost(sent, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").write_bytes(b"mine")
    first = {"run.py": b"one", "model.onnx": bytes(range(251)) * 5000, "example.pt": b""}
    write_folder(out, TUNE, sent(first))
    assert contents_of(out) == first | {"notes.txt": b"mine"}
    write_folder(out, TUNE, sent(second := {"run.py": b"two", "model.pt2": b"native"}))
    assert contents_of(out) == second | {"notes.txt": b"mine"}
    with pytest.raises(Failure, match=r"its model\.pt2 is what is being tuned"):
        check_folder(out, [out / "model.pt2"])

    for name, said in (("run.py", "which you have changed"), ("Model.onnx", "which is not Tune's")):
        (out / name).write_bytes(b"mine")
        before = contents_of(out)
        with pytest.raises(Failure, match=f"{name}, {said}"):
            write_folder(out, TUNE, sent(first))
        assert contents_of(out) == before
        (out / name).unlink()
    (out / "run.py").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Failure, match=r"run\.py"):
        check_folder(out)


@pytest.mark.parametrize(
    "message",
    [
        *({"name": name, "data": ""} for name in ("../run.py", "/x", "a\\b", "", ".", "nul.py", 3)),
        {"name": "torch.py", "data": ""},  # It is plain, but no winner has it.
        {"name": "run.py", "data": ""},
        {"name": "model.onnx", "data": "AAAA"},  # It never ends.
        {"name": "model.onnx", "data": "not base64"},
        {"name": "model.onnx", "data": "A" * 4 * CHUNK_BYTES},
        next(file_messages("model.onnx", Path("missing"))),
    ],
)
def test_nothing_is_written_of_files_that_came_with_a_bad_message(message, sent, tmp_path):
    files = sent({"run.py": b"code"})
    kept = files.paths[0].parent
    files.receive(message)
    with pytest.raises(Failure, match="No files were written"):
        write_folder(tmp_path / "out", TUNE, files)
    del files
    gc.collect()
    assert not (tmp_path / "out").exists() and not kept.exists()


def test_a_plain_winner_takes_its_checkpoint_and_its_input_along(tmp_path):
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 2)), torch.randn(3, 4)
    torch.save(model, checkpoint := tmp_path / "it's mine.pth")
    torch.save(x, given := tmp_path / "x.pt")
    subject = Subject.load(ModelRequest(str(checkpoint), trust=True), print, Pulse())
    conditions = subject.prepare(Settings("cpu", inputs=(str(given),))).conditions
    code = speed_up(model, ["bf16"], x.device, "float32")[1]
    found = Scripts(frozenset(["bf16"]), conditions, x.device, code).write_folder(tmp_path / "own")
    files = ReceivedFiles()
    for name, path in found.paths.items():
        for message in file_messages(name, tmp_path / path):
            files.receive(message)
    assert "still loads" not in write_folder(tmp_path / "out", found, files)
    checkpoint.unlink()
    given.unlink()
    then = f"assert 0 < (y - torch.tensor({model(x).tolist()})).abs().max() < 0.05"
    run_moved(tmp_path / "out", then)
