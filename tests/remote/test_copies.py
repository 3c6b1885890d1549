"""What a command finds on another machine after its files were copied, with no link between."""

import json
from pathlib import Path

import pytest

from latencygui.engine.hosts.remote.copying import Copier
from latencygui.engine.hosts.remote.upload import Uploader
from latencygui.records import place
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.script import Script
from latencygui.relay.received_files import ReceivedFiles


class Machine:
    def __init__(self, cache):
        self.cache, self.received = cache, []

    def copy(self, named, sends=True):
        def send(frame, data):
            if frame["type"] == "offer":
                files.consider(frame)
            else:
                files.add(frame, data)
                self.received += [] if data else [Path(frame["name"]).name]

        uploader, self.received = Uploader(send, lambda stage: None), []
        files = ReceivedFiles(self.cache, lambda said: uploader.take_answer({"folder": ""} | said))
        self.copier = Copier(Place("ssh board", sends=sends), uploader)
        return self.copier.copy(named)


@pytest.fixture
def there(tmp_path, monkeypatch):
    for name in ("here", "disk"):
        (tmp_path / name).mkdir()
    (tmp_path / "cache").symlink_to(tmp_path / "disk")  # as a cluster's home folder is
    monkeypatch.chdir(tmp_path / "here")
    return Machine(tmp_path / "cache")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def listed(folder):
    return {each.relative_to(folder).as_posix() for each in Path(folder).rglob("*.*")}


def test_a_script_keeps_its_layout_and_its_relative_arguments(there):
    write({"tools/run.py": "", "train": "", "data/x.npy": "x", "../w.pth": "w"})
    relative = ("--mode", "train", "--x=data/x.npy", "weights=../w.pth")
    script = Script("tools/run.py", (*relative, str(Path("data/x.npy").absolute())))
    copy = there.copy(script)
    assert copy.arguments[:4] == relative and copy.script == f"{copy.folder}/tools/run.py"
    assert Path(copy.folder, "../w.pth").read_text() == "w"
    assert copy.arguments[4] == f"{copy.folder}/data/x.npy"
    said = there.copier.as_named_here({"type": "stage", "text": str(Path(copy.script).resolve())})
    assert said["text"] == str(Path("tools/run.py").absolute())


def test_no_copy_has_a_file_from_an_earlier_one_and_none_is_sent_twice(there):
    write({"run.py": "import net", "net/__init__.py": "old", "w.pth": "1", "a.yaml": ""})
    there.copy(Script("run.py", ("w.pth", "a.yaml")))
    Path("net/__init__.py").rename("net.py")  # A package would win over the module.
    copy = there.copy(Script("run.py", ("w.pth",)))
    assert listed(copy.folder) == {"run.py", "net.py", "w.pth"} and there.received == ["net.py"]
    write({"w.pth": "22"})
    there.copy(Script("run.py", ("w.pth",)))
    assert [each.read_text() for each in there.cache.rglob("w.pth")] == ["22"]


def test_a_file_that_has_left_a_folder_leaves_its_copy(there):
    for name in ("old.pth", "new.pth"):
        write({f"model/{name}": "", "model/diary.txt": ""})
        assert listed(there.copy(ModelRequest("model")).source) == {name}
        Path("model", name).unlink()


def test_a_line_lies_in_the_copy_of_the_script_that_reaches_it(there):
    write({"app/main.py": "import lib.net", "lib/net.py": ""})
    copy = there.copy(ModelRequest("lib/net.py:3", script="app.main", script_is_module=True))
    assert copy.source == f"{copy.folder}/lib/net.py:3" and copy.script == "app.main"
    assert listed(copy.folder) == {"app/main.py", "lib/net.py"}


def test_an_adapter_names_the_copy_of_its_base(there):
    config = json.dumps({"base_model_name_or_path": str(Path("base").absolute()), "r": 8})
    base = {"base/config.json": '{"model_type": "gpt2"}', "base/model.safetensors": ""}
    write(base | {"lora/adapter_config.json": config, "base/diary.txt": ""})
    copy = there.copy(ModelRequest("lora"))
    found = json.loads(Path(copy.source, "adapter_config.json").read_text())
    assert listed(found["base_model_name_or_path"]) == {"config.json", "model.safetensors"}
    assert found["r"] == 8 and Path("lora/adapter_config.json").read_text() == config


def test_a_copied_architecture_is_not_remembered_there(there):
    write({"w.pth": "", "net.py": ""})
    assert not there.copy(ModelRequest("w.pth", "net.py:Net", remember=True)).remember
    assert there.copy(ModelRequest("w.pth", "resnet18", remember=True)).remember


def test_choosing_a_file_here_does_not_move_its_namesake_there(there, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write({"w.pth": ""})
    place.place_here(chosen := Path("w.pth").absolute())
    for typed in ("w.pth", "~/w.pth"):
        assert there.copy(ModelRequest(typed), sends=False).source == typed
    assert there.copy(ModelRequest(str(chosen)), sends=False).source != str(chosen)


def test_a_path_in_use_there_stays_there_when_the_same_one_is_chosen_here(there, monkeypatch):
    monkeypatch.setattr(place, "current", Place("ssh board"))
    write({"w.pth": "here", "net.py": "", "run.py": "import net"})
    weights, code = (str(Path(name).absolute()) for name in ("w.pth", "net.py"))
    open_there = ModelRequest(weights, f"{code}:Net")
    assert there.copy(open_there, sends=False) == open_there

    def copied_and_named(named, field):
        copy = getattr(there.copy(named, sends=False), field)
        return copy, there.copier.as_named_here({"type": "stage", "text": copy})["text"]

    copy, named = copied_and_named(ModelRequest(place.chosen_here(weights)), "source")
    assert Path(copy).read_text() == "here" and copy != weights and place.is_here(named)
    script = Script(place.chosen_here(str(Path("run.py").absolute())), ())
    _, named = copied_and_named(script, "script")  # It brings its own net.py along.
    assert place.is_here(named.replace("run.py", "net.py"))
    assert there.copy(open_there, sends=False) == open_there


def test_a_typed_path_is_there_even_after_the_same_one_was_chosen_here(there, monkeypatch):
    monkeypatch.setattr(place, "current", Place("ssh board"))
    write({"w.pth": "here"})
    typed = str(Path("w.pth").absolute())
    chosen = ModelRequest(place.chosen_here(typed))
    for _ in range(2):
        assert there.copy(chosen, sends=False).source not in (typed, chosen.source)
        assert there.copy(ModelRequest(typed), sends=False).source == typed
