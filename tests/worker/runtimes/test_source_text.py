"""The one parser of MODEL and --arch."""

import pytest
import torch
from loader_helpers import load

from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.source import Source, absolute_request, parse_arch, parse_source

WINDOWS = r"C:\My models\net.py"


@pytest.mark.parametrize(
    ("text", "source", "title"),
    [
        ("runs/best.pth", Source("path", "runs/best.pth"), "best.pth"),
        ("runs/bert/", Source("path", "runs/bert/"), "bert"),
        (r'"C:\My models\best.pth" ', Source("path", r"C:\My models\best.pth"), "best.pth"),
        (r"D:\a.py\best.pth", Source("path", r"D:\a.py\best.pth"), "best.pth"),
        (f"{WINDOWS}:Net", Source("code", WINDOWS, "Net"), "net.py:Net"),
        (f'"{WINDOWS}":Net("a")', Source("code", WINDOWS, 'Net("a")'), 'net.py:Net("a")'),
        (f"'{WINDOWS}:Net'", Source("code", WINDOWS, "Net"), "net.py:Net"),
        ("a/n.py:f('b/c.py:d')", Source("code", "a/n.py", "f('b/c.py:d')"), "n.py:f('b/c.py:d')"),
        (f"{WINDOWS}:12", Source("code", WINDOWS, "12"), "net.py:12"),
        ("NET.PY", Source("code", "NET.PY"), "NET.PY"),
        ("hf:owner/repo.py", Source("hf", name="owner/repo.py"), "hf:owner/repo.py"),
        ("timm:resnet18", Source("timm", name="resnet18"), "timm:resnet18"),
        (LIVE_SOURCE, Source("live", name=LIVE_SOURCE), LIVE_SOURCE),
    ],
)
def test_each_form_is_parsed_and_survives_its_own_text(text, source, title):
    assert parse_source(text) == source == parse_source(str(source))
    assert source.title() == title


def test_an_arch_is_code_or_a_library_name():
    assert parse_arch("resnet18") == Source("torchvision", name="resnet18")
    assert parse_arch(f'"{WINDOWS}":Net') == Source("code", WINDOWS, "Net")
    for text in ("demo:rollout", r"C:\best.pth", "net.py:12"):
        with pytest.raises(Failure, match="does not name an architecture"):
            parse_arch(text)


def test_only_paths_are_made_absolute(tmp_path):
    anchored = absolute_request(ModelRequest("best.pth", "net.py:Net(2)"), tmp_path)
    assert anchored == ModelRequest(str(tmp_path / "best.pth"), f"{tmp_path / 'net.py'}:Net(2)")
    assert absolute_request(anchored, tmp_path / "other") == anchored
    named = ModelRequest("hf:owner/repo", "resnet18")
    assert absolute_request(named, tmp_path) == named


@pytest.mark.parametrize("name", ["my best.pth", "net.py:Net", '"quoted"'])
def test_a_file_opens_by_its_own_name_and_in_quotes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    torch.save(torch.nn.Linear(3, 2), name)
    assert load(name).info.source == load(f"'{name}'").info.source == name
