"""What one side does to its process does not reach another, and the gate catches a regression."""

import json

import numpy as np
import pytest
import torch
from made_runs import make_run
from small_models import sleeper

import latencygui
from latencygui.__main__ import main
from latencygui.records.model import ModelInfo
from latencygui.records.recording import Recording
from latencygui.storage.recording_file import save_recording

pytestmark = pytest.mark.preloaded("torch")

QUICK = ("--device", "cpu", "--no-details", "--seconds", 0.1, "--json")
HEAD = "import os, time, torch\n"
PAIR = "\npair = lambda x: time.sleep(({}) / 1e3), torch.ones(1)\n"


@pytest.fixture
def compare_in(capfd, monkeypatch):
    def compare(folder, *words):
        monkeypatch.chdir(folder)
        return main(["compare", *map(str, words)]), json.loads(capfd.readouterr().out)

    return compare


def test_a_side_that_changes_folder_does_not_choose_the_next_one_s_files(compare_in, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "net.py").write_text(
        HEAD + "os.chdir(os.path.dirname(__file__))" + PAIR.format("int(x)")
    )
    (tmp_path / "net.py").write_text(HEAD + PAIR.format("4 * int(x)"))
    np.save(tmp_path / "x.npy", np.array([5]))
    np.save(old / "x.npy", np.array([50]))
    sides = ("old/net.py:pair", "net.py:pair", "--input", "x.npy", "--fail-slower", 5)
    status, found = compare_in(tmp_path, *sides, *QUICK)
    assert status == 1 and found["comparisons"][0]["ratio"] == pytest.approx(4, rel=0.2)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_switches_and_variables_stay_with_their_side(compare_in, tmp_path):
    changes = (
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'\n"
        "os.environ['PLANTED'] = '1'; torch.backends.mha.set_fastpath_enabled(False)\n"
        "torch.autocast('cpu').__enter__()"
    )
    seen = (
        "5 + 5 * ((torch.backends.cuda.matmul.fp32_precision == 'tf32') + ('PLANTED' in os.environ)"
        " + (not torch.backends.mha.get_fastpath_enabled()) + torch.is_autocast_enabled('cpu'))"
    )
    (tmp_path / "a.py").write_text(HEAD + changes + PAIR.format(seen))
    (tmp_path / "b.py").write_text(HEAD + PAIR.format(seen))
    _, found = compare_in(tmp_path, "a.py:pair", "b.py:pair", *QUICK)
    assert [side["latency_ms"] for side in found["sides"]] == pytest.approx([25, 5], abs=2.4)
    assert not found["notes"]


def test_a_side_that_patches_torch_gets_a_process_of_its_own(compare_in, tmp_path):
    patch = "import functools\ntorch.nn.functional.relu = functools.partial(torch.add, 15)"
    cost = PAIR.format("5 + torch.nn.functional.relu(-x).item()")
    (tmp_path / "a.py").write_text(HEAD + cost)
    (tmp_path / "b.py").write_text(HEAD + patch + cost)
    _, found = compare_in(tmp_path, "a.py:pair", "b.py:pair", *QUICK)
    assert [side["latency_ms"] for side in found["sides"]] == pytest.approx([5, 19], abs=2.4)
    assert "Side 2 changes torch.nn.functional.relu" in found["notes"][0]
    assert found["comparisons"][0]["interleaved"]


@pytest.mark.parametrize(("ms", "status", "said"), [(24, 1, "breaks"), (20, 0, "is within")])
def test_the_gate_against_a_recording(ms, status, said, command, small, tmp_path):
    latencygui.measure(*sleeper(20), iterations=50).save(saved := tmp_path / "base.latency")
    time_limit = [] if status else ["--seconds", 0.5]
    words = ["--device", "cpu", "--no-details", "--fail-slower", 5, "--json", *time_limit]
    done = command("compare", saved, small(f"sleeper({ms})"), *words)
    assert done.returncode == status and f"{said} the budget of 5% by its estimate" in done.stderr
    if not time_limit:  # it measured on, past the usual 40 rounds
        assert done.document["rounds"] > 80


def test_a_recording_of_several_networks_needs_its_run_named(compare_in, tmp_path):
    runs = [make_run({"call_ms": [1.0] * 50}, n, name=name) for n, name in ((1, "a"), (2, "b"))]
    recording = Recording(model=ModelInfo("a", "w.pth", fits=("a", "b")), runs=runs)
    save_recording(recording, saved := tmp_path / "base.latency")
    status, found = compare_in(tmp_path, saved, saved, "--json")
    assert status == 2 and "run=1 for a, run=2 for b" in found["error"]["text"]
