"""Which files go to another machine, and what is believed of its answers."""

import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from latencygui.engine.hosts.remote import file_sets
from latencygui.protocol.channel import Channel
from latencygui.protocol.packed_stamps import pack_stamps, unpack_stamps
from latencygui.protocol.ring import ROW, ROW_FIELDS
from latencygui.records.errors import Failure
from latencygui.records.place import Place
from latencygui.ui.dialogs.ssh_hosts import ssh_hosts

FALSE_RELAY = f"""
import sys, threading
sys.path.insert(0, {str(ROOT)!r})
from latencygui.protocol.channel import Channel
channel = Channel(sys.stdin.buffer, sys.stdout.buffer)
sys.stdin.buffer.readline()
print("latencygui-boot linked", flush=True)
channel.start_sending()
for frame, _ in channel.frames():
    if frame["type"] == "command":
        message = {{"type": "message", "worker": 1, "wants_receipt": False}}
        channel.send(message | {{"message": eval(sys.argv[1])}})
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def names(paths, folder):
    return {path.relative_to(folder).as_posix() for path in paths}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.binary(min_size=ROW.size, max_size=ROW.size), max_size=5))
def test_any_rows_cross_whole_between_other_text(rows):
    raw, wire = b"".join(rows), io.BytesIO()
    sender = Channel(io.BytesIO(), wire)
    sender.send({"text": "\\n\n"}, pack_stamps(np.frombuffer(raw, ROW_FIELDS)), level=0)
    line = sender._waiting.get()[1]
    [(message, data)] = Channel(io.BytesIO(b"Welcome\nlogin: " + line + b"bye\n"), wire).frames()
    assert message == {"text": "\\n\n"} and unpack_stamps(data).tobytes() == raw
    with pytest.raises(ValueError, match="frame"):
        list(Channel(io.BytesIO(line[:25] + line[27:]), wire).frames())


@pytest.mark.parametrize(
    "message",
    [
        {"type": "stage", "text": 5},
        {"type": "loaded", "model": {"name": []}},
        {"type": "failed", "failure": {"id": "other", "text": ""}},
        {"type": "tokens", "sample": 0, "host_ms": [-1], "cost_ms": [1]},
    ],
)
def test_a_message_that_makes_no_sense_ends_the_link_and_not_us(command, message):
    via = shlex.join([sys.executable, "-c", FALSE_RELAY, repr(message)])
    done = command("run", "demo:rollout", "--via", via, "--json")
    assert done.returncode == 3 and "cannot be read" in done.document["error"]["text"]


def test_code_takes_along_what_it_imports_and_no_more(tmp_path):
    sent = {
        "app/__init__.py": "",
        "app/net.py": "import numpy, helper\nfrom . import blocks",
        "app/blocks.py": "def f():\n    from shared.deep import x",
        "helper.py": "syntax error (",
        "shared/deep.py": "",
    }
    write(tmp_path, sent | {"private.py": "", "app/.env": "", "app/data.csv": ""})
    root = file_sets.code_root(tmp_path / "app" / "net.py")
    assert names(file_sets.code_files(root, [tmp_path / "app" / "net.py"]), tmp_path) == set(sent)


def test_weights_take_along_what_decides_which_model_they_are(tmp_path):
    shards = {"big-00001-of-00002.bin", "big-00002-of-00002.bin", "big.bin.index.json"}
    library = {"model.safetensors", "config.json", "tokenizer.json", "adapter_config.json"}
    write(tmp_path, dict.fromkeys([*shards, "best.pth", "credentials.json", "config.json"], "{}"))

    def along(name):
        return names(file_sets.model_files(tmp_path / name), tmp_path)

    assert along("best.pth") == {"best.pth"} and along("big-00002-of-00002.bin") == shards
    write(tmp_path, dict.fromkeys(library, json.dumps({"model_type": "bert"})))
    assert along("model.safetensors") == along("config.json") == library
    write(tmp_path, {".git/HEAD": "", "checkpoint-500/model.safetensors": "", "vae/a.bin": ""})
    assert along("") == shards | library | {"best.pth", "credentials.json", "vae/a.bin"}


def test_a_folder_that_never_ends_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(file_sets, "MOST_FILES", 10)
    write(tmp_path, {"a.bin": ""})
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(Failure, match="over 10 files"):
        file_sets.model_files(tmp_path)


def test_onnx_takes_along_its_data_but_nothing_outside_its_folder(tmp_path):
    onnx = pytest.importorskip("onnx")
    write(tmp_path, {"secret": "", "m/data/w.bin": "", f"m/{'w' * 200}": "", "m/other.bin": ""})
    (tmp_path / "m" / "link").symlink_to(tmp_path / "secret")
    model = onnx.ModelProto()
    for location in ("data/w.bin", "w" * 200, "../secret", str(tmp_path / "secret"), "link"):
        model.graph.initializer.add().external_data.add(key="location", value=location)
    (tmp_path / "m" / "net.onnx").write_bytes(model.SerializeToString())
    found = file_sets.model_files(tmp_path / "m" / "net.onnx")
    assert names(found, tmp_path / "m") == {"net.onnx", "data/w.bin", "w" * 200}


@pytest.mark.preloaded("torch")
def test_a_file_that_has_left_a_folder_leaves_its_copy(command, small, tmp_path):
    (tmp_path / "model").mkdir()
    weights = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)).state_dict()
    words = ["--via", f"env XDG_CACHE_HOME={tmp_path}", "--python", sys.executable, "--send"]
    words += ["--arch", small("guessed"), "--iterations", 2]
    for name in ("old.pth", "new.pth"):
        torch.save(weights, tmp_path / "model" / name)
        done = command("run", tmp_path / "model", *words)
        assert done.returncode == 0, done.stderr
        (tmp_path / "model" / name).unlink()


def test_the_hosts_of_an_ssh_configuration(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    assert ssh_hosts() == []
    config = "\ufeffHost board gpu-? !x # lab\r\n  HostName a\nInclude conf.d/* config\nhost=last"
    write(tmp_path / ".ssh", {"config": config, "conf.d/a": 'Host "my box" board\nHost *\n'})
    assert ssh_hosts() == ["board", "my box", "last"]


@pytest.mark.parametrize(
    "via",
    ["sshpass -p 'hunter 22' ssh a", "docker exec -i -e HF_TOKEN=hunter a", "x --token hunter a"],
)
def test_a_password_in_a_prefix_is_not_shown(via):
    assert "hunter" not in Place(via).label and Place(via).label.endswith(" a")
