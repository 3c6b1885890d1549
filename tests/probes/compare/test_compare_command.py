"""`latencygui compare`, on real workers and files."""

import json

import pytest
from small_models import sleeper
from window_driver import read_csv

import latencygui
from latencygui.__main__ import main

pytestmark = pytest.mark.preloaded("torch")

QUICK = ("--device", "cpu", "--no-details", "--seconds", 0.1)

MODEL = """
import time, torch, layers
{}
def net(x):
    from parts import late
    assert torch.get_default_dtype() == torch.{}
    time.sleep((layers.MS + late.MS) / 1e3)
pair = net, torch.ones({})
"""


def project(folder, ms, line, dtype, size):
    (folder / "parts").mkdir(parents=True)
    for name in ("layers.py", "parts/late.py"):
        (folder / name).write_text(f"MS = {ms / 2}")
    (folder / "model.py").write_text(MODEL.format(line, dtype, size))
    return f"{folder / 'model.py'}:pair"


def test_projects_with_the_same_file_names_stay_apart_and_the_gate_fails(command, tmp_path):
    old = project(tmp_path / "old", 6, "torch.set_default_dtype(torch.float64)", "float64", 1)
    new = project(tmp_path / "new", 18, "", "float32", 2)
    table = tmp_path / "table.csv"
    done = command("compare", old, "--json", new, old, *QUICK, "--fail-slower", 50, "--csv", table)
    assert done.returncode == 1, done.stderr
    slower, twin = done.document["comparisons"]
    assert (slower["name"], twin["name"]) == ("new/model.py:pair", "old/model.py:pair #3")
    assert slower["verdict"] == "slower" and slower["low"] < slower["ratio"] < slower["high"]
    assert slower["ratio"] == pytest.approx(3, rel=0.2)  # one shared module would give 2 or 1
    assert twin["ratio"] == pytest.approx(1, rel=0.15)
    assert done.document["rounds"] >= 10
    assert "new/model.py:pair breaks the budget of 50%" in done.stderr
    assert [row["verdict"] for row in read_csv(table)][:2] == ["", "slower"]


def test_two_recordings_are_compared_without_torch(command, tmp_path):
    saved = tmp_path / "base.latency"
    latencygui.measure(*sleeper(5), device="cpu", iterations=40).save(saved)
    (tmp_path / "torch.py").write_text("raise SystemExit('two recordings need no torch')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        done = command("compare", saved, saved, "--json", "--fail-slower", 0)
    (found,) = done.document["comparisons"]
    assert (done.returncode, found["ratio"], found["verdict"]) == (0, 1, "inconclusive")
    assert found["high"] > 1.1 and not found["interleaved"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.py:A", "needs two sides"),
        ("a.py:A b.py:B --set dtype=float16", "names no side"),
        ("a.py:A b.py:B --set 3:threads=1", "only 2"),
        ("a.py:A --set 2:colour=red", "one of device, dtype"),
        ("a.py:A --set 2:threads=1.5", "Side 2: threads must be a whole number"),
        ("a.py:A --set 2:grad=maybe", "on or off"),
        ("a.py:A --set 2:run=1", "is for recordings"),
        ("a.py:A b.latency --set 2:dtype=float16", "cannot be changed"),
        ("a.py:A b.latency", "Side 2: Could not read"),
        ("a.py:A b.py:B --fail-slower nan", "percentage"),
        ("a.py:A b.py:B --seconds 0", "above 0"),
        ("a.py:A b.py:B --csv a.py", "named twice"),
        ("a.py:A b.py:B(1) --csv b.py", "named twice"),
        ("a.py:A b.pth --save b.pth", "named twice"),
        ("a.pth b.pth --set 2:arch=c.py:C --csv c.py", "named twice"),
        ("a.pth b.pth --input x=x.npy --csv x.npy", "named twice"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(words, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["compare", *words.split(), "--json"]) == 2
    assert cause in json.loads(capsys.readouterr().out)["error"]["text"]
    assert not list(tmp_path.iterdir())
