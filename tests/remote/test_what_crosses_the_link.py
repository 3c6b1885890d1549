"""Which files go to another machine, and what is believed of its answers."""

import io
import json
import shlex
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from latencygui.__main__ import main
from latencygui.engine.hosts.remote import listing
from latencygui.engine.hosts.remote.code_files import script_files
from latencygui.engine.hosts.remote.model_files import model_files
from latencygui.protocol import watchdog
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
    assert names(script_files(tmp_path / "app" / "net.py"), tmp_path) == set(sent)


def test_code_is_found_above_a_script_that_looks_there(tmp_path):
    sent = {
        "tools/run.py": "sys.path.append('..')\nimport nets, library",
        "nets/a.py": "from ..shared import x",
        "shared.py": "",
    }
    write(tmp_path, sent | {"library/setup.py": "", "tools/plain.py": "import nets"})
    assert names(script_files(tmp_path / "tools" / "run.py"), tmp_path) == set(sent)
    assert names(script_files(tmp_path / "tools" / "plain.py"), tmp_path) == {"tools/plain.py"}


def test_weights_take_along_what_decides_which_model_they_are(tmp_path):
    shards = {"big-00001-of-00002.bin", "big-00002-of-00002.bin", "big.bin.index.json"}
    library = {"model.safetensors", "config.json", "tokenizer.json", "adapter_config.json"}
    write(tmp_path, dict.fromkeys([*shards, "best.pth", "credentials.json", "config.json"], "{}"))

    def along(name):
        return names(model_files(tmp_path / name), tmp_path)

    assert along("best.pth") == {"best.pth"} and along("big-00002-of-00002.bin") == shards
    write(tmp_path, dict.fromkeys(library, json.dumps({"model_type": "bert"})))
    assert along("model.safetensors") == along("config.json") == library
    write(tmp_path, {".git/HEAD": "", "checkpoint-500/model.safetensors": "", "vae/a.bin": ""})
    assert along("") == shards | library | {"best.pth"}
    write(tmp_path, {"model_index.json": "{}"})
    assert along("") - library - shards == {
        *("best.pth", "credentials.json", "vae/a.bin", "model_index.json")
    }


def test_a_shard_takes_along_those_that_its_index_lists(tmp_path):
    index = json.dumps({"weight_map": {"a": "head.bin", "b": "tail.bin", "c": "../other.bin"}})
    write(tmp_path, {"m/w.index.json": index, "m/head.bin": "", "m/tail.bin": "", "other.bin": ""})
    found = model_files(tmp_path / "m" / "head.bin")
    assert names(found, tmp_path / "m") == {"w.index.json", "head.bin", "tail.bin"}


def test_a_pickled_model_takes_along_its_classes(tmp_path):
    write(tmp_path, {"nets/a.py": "import blocks", "blocks.py": "", "other.py": "", "runs/x": ""})
    with zipfile.ZipFile(tmp_path / "runs" / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", b"\x80\x02cnets.a\nNet\n)\x81.")
    found = model_files(tmp_path / "runs" / "best.pt")
    assert names(found, tmp_path) == {"runs/best.pt", "nets/a.py", "blocks.py"}


def test_a_folder_that_never_ends_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 10)
    write(tmp_path, {"modules.json": ""})
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(Failure, match="over 10 files"):
        model_files(tmp_path)


def test_onnx_takes_along_its_data_but_nothing_outside_its_folder(tmp_path):
    onnx = pytest.importorskip("onnx")
    write(tmp_path, {"secret": "", "m/data/w.bin": "", f"m/{'w' * 200}": "", "m/other.bin": ""})
    (tmp_path / "m" / "link").symlink_to(tmp_path / "secret")
    model = onnx.ModelProto()
    for location in ("data/w.bin", "w" * 200, "../secret", str(tmp_path / "secret"), "link"):
        model.graph.initializer.add().external_data.add(key="location", value=location)
    (tmp_path / "m" / "net.onnx").write_bytes(model.SerializeToString())
    found = model_files(tmp_path / "m" / "net.onnx")
    assert names(found, tmp_path / "m") == {"net.onnx", "data/w.bin", "w" * 200}


def test_the_hosts_of_an_ssh_configuration(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    assert ssh_hosts() == []
    config = "\ufeffHost board gpu-? !x # lab\r\n  HostName a\nInclude conf.d/* config\nhost=last"
    write(tmp_path / ".ssh", {"config": config, "conf.d/a": 'Host "my box" board\nHost *\n'})
    assert ssh_hosts() == ["board", "my box", "last"]


@pytest.mark.parametrize(
    "via",
    [
        "sshpass -p 'hunter 22' ssh a",
        "docker exec -i -e HF_TOKEN=hunter a",
        "x --token hunter a",
        "env SSHPASS='hunter 2'hunter WANDB_KEY=hunter AWS_SECRET_ACCESS_KEY=hunter a",
        "env https_proxy=http://me:hunter@proxy a",
    ],
)
def test_a_password_in_a_prefix_is_not_shown(via):
    assert "hunter" not in Place(via).label and Place(via).label.endswith(" a")


def test_a_prefix_without_a_password_is_shown_whole_and_so_remembered():
    options = "-o PasswordAuthentication=no -o StrictHostKeyChecking=yes"
    via = f"ssh {options} secret env TOKENIZERS_PARALLELISM=false docker exec -i token sh"
    assert Place(via).label == via and not Place(via).has_secret


@pytest.mark.parametrize(
    "via", ["HF_TOKEN=hunter ssh a", "sh -c 'echo $0 >&2; exit 1' A_KEY=hunter"]
)
def test_a_prefix_that_fails_does_not_give_its_password_away(command, via):
    done = command("run", "demo:rollout", "--via", via, "--json")
    assert done.returncode == 2 and "hunter" not in done.stdout + done.stderr


def test_a_job_that_stays_queued_is_not_blamed_on_the_model(monkeypatch, capfd):
    monkeypatch.setattr(watchdog, "OWN_WORK_S", 0.7)
    via = "sh -c 'echo job 7 is queued >&2; exec sleep 60'"
    assert main(["run", "demo:rollout", "--via", via, "--timeout", "0.1"]) == 3
    assert "job 7 is queued” took over 0.7 s" in capfd.readouterr().err
