"""The user's torch is never replaced, and one that will not do is named with the way out."""

import importlib.metadata
import importlib.util
import os
import re
import sys
import venv

import pytest
from conftest import ROOT

import latencygui
from latencygui.doctor.requirements import require_torch
from latencygui.records.errors import Failure

MODEL = "demo:rollout"


def put_torch(folder, version):
    (folder / "torch").mkdir()
    (folder / "torch" / "__init__.py").write_text("raise SystemExit('it was imported')")
    (folder / "torch" / "version.py").write_text(f"__version__ = '{version}'\n")


@pytest.fixture
def old_torch(tmp_path, monkeypatch):
    put_torch(tmp_path, "2.5.1+cu121")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_nothing_that_we_ask_of_pip_needs_torch():
    project = (ROOT / "pyproject.toml").read_text().partition("[project.scripts]")[0]
    lists = re.findall(r"^\w+ = \[(.*?)\]$", project, re.MULTILINE | re.DOTALL)
    names = re.findall(r'"([\w-]+)[^"]*"', " ".join(lists))
    assert "numpy" in names and "pytest" in names
    for name in names:
        for known in importlib.metadata.distributions(name=name):
            needs = [need for need in known.requires or () if "extra ==" not in need]
            assert not [need for need in (name, *needs) if need.startswith("torch")]


@pytest.mark.parametrize(
    "words",
    [
        f"run {MODEL}",
        f"run --in-process {MODEL}",
        f"--in-process {MODEL}",
        f"layers {MODEL}",
        f"coldstart {MODEL}",
        f"compare {MODEL} {MODEL}",
        f"sweep {MODEL} --over batch=1,2",
        f"tune {MODEL}",
        "audit tests/bare_rollout.py",
    ],
)
def test_every_command_refuses_an_old_torch(command, old_torch, words):
    done = command(*words.split())
    assert done.returncode == 2
    assert "torch 2.5.1+cu121, which is too old" in done.stderr and "--python" in done.stderr


def test_the_window_and_the_api_refuse_it_too(open_window, old_torch):
    assert "too old" in open_window(MODEL).wait_for_failure().text
    with pytest.raises(Failure, match="too old"):
        latencygui.measure(MODEL)


def test_a_missing_torch_is_named_and_an_audit_does_without(command, tmp_path):
    venv.create(tmp_path / "bare", symlinks=os.name != "nt")
    for name in ("run", "tune"):
        done = command(name, MODEL, "--python", tmp_path / "bare")
        assert done.returncode == 2 and re.search("has no torch.*--python", done.stderr)
    (tmp_path / "script.py").write_text("print('ran')\nimport torch")
    done = command("audit", "--python", tmp_path / "bare", tmp_path / "script.py")
    assert "ran" in done.stdout and re.search("No module named 'torch'.*--python", done.stderr)


def test_a_vendor_s_pre_release_is_new_enough(tmp_path, monkeypatch):
    put_torch(tmp_path, "2.6.0a0+abc")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    require_torch()
    (tmp_path / "torch" / "version.py").write_text("__version__ = '2.5.0a0+abc'")
    for call in (latencygui.measure, latencygui.explore):
        with pytest.raises(Failure, match="too old"):
            call(abs, (1,))


@pytest.mark.parametrize(
    ("found", "asked"), [("", "torch>=2.6"), ("2.6.0a0+x", "torch==2.6.0a0+x")]
)
def test_the_bootstrap_adds_a_torch_only_where_there_is_none(
    tmp_path, monkeypatch, capsys, found, asked
):
    spec = importlib.util.spec_from_file_location("bootstrap", ROOT / "packaging" / "bootstrap.py")
    bootstrap, steps = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(bootstrap)
    bootstrap.VENV, bootstrap.installed_torch = tmp_path, lambda: found
    bootstrap.step = lambda *words: not steps.append(words)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        bootstrap.install("test")
    assert asked in steps[-1] and "torchvision>=0.21" in steps[-1]
    assert ("pytorch.org/get-started" in capsys.readouterr().err) == (not found)
