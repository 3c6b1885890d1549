import sys

import pytest

from benchmarks.linking.environment import bare_environment
from latencygui.engine.hosts.interpreter import find_interpreter
from latencygui.records.errors import Failure
from latencygui.records.place import Place
from latencygui.ui.dialogs.doctor import DoctorDialog
from latencygui.ui.dialogs.place import PlaceDialog
from latencygui.ui.preferences import INTERPRETER
from latencygui.ui.shell.place import window_hosts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")
WHERE = """
import sys, torch
def model():
    assert sys.prefix.endswith({name!r}), "in the wrong environment"
    return torch.nn.Tanh(), torch.ones(4)
"""


def test_an_environment_is_found_however_it_is_named(tmp_path, monkeypatch):
    python = bare_environment(tmp_path / ".venv", with_torch=False) / "bin" / "python"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(python.parent))
    for named in (".", ".venv", ".venv/bin/", ".venv/bin/python", "~/.venv", "python"):
        assert find_interpreter(named) == str(python)
    for named, said in {
        ".venv/lib": "no Python in it",
        ".venv/pyvenv.cfg": "not a program",
        "~nobody-at-all/python": "no such file",
        "x" * 5000: "no such file",
    }.items():
        with pytest.raises(Failure, match=said):
            find_interpreter(named)


def test_choosing_an_interpreter_and_going_back(open_window, tmp_path):
    other, empty = (
        bare_environment(tmp_path / "é & co"),
        bare_environment(tmp_path / "empty", False),
    )
    (tmp_path / "where.py").write_text(WHERE.format(name=other.name), encoding="utf-8")
    user = open_window()
    sign = user.window.place_sign.choose
    user.click(sign)
    dialog = user.dialog(PlaceDialog)
    user.type_into(dialog.path, str(empty))
    user.until(lambda: "has no torch" in dialog.problem.text())
    assert INTERPRETER.read() == ""

    user.type_into(dialog.path, str(other))
    user.until(lambda: sign.text() == "Measure on: this machine, é && co")
    assert INTERPRETER.read() == str(other / "bin" / "python")
    user.window.opener.open(f"{tmp_path}/where.py:model")
    user.wait_for_calls(5)

    user.window.commands["doctor"].trigger()
    user.dialog(DoctorDialog).reject()  # the fixture fails if that leaves a process
    user.window.commands["place"].trigger()
    user.click(user.dialog(PlaceDialog).own)
    assert "in the wrong environment" in user.wait_for_failure().text
    assert INTERPRETER.read() == ""


def test_a_remembered_interpreter_that_has_gone_is_not_replaced_in_silence(tmp_path):
    with pytest.raises(Failure, match="is no longer there"):
        window_hosts(Place(python=str(tmp_path / "python")))(print)
