import csv
import os

import pytest
import torch
from coldstart_helpers import model_words
from planted_delays import DELAYS_MS

from latencygui.probes.coldstart.spec import PHASES
from latencygui.probes.coldstart.worker.trials import _failure

pytestmark = pytest.mark.preloaded("torch")  # The timed processes are fresh all the same.

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_planted_delays_land_in_their_phases(command, tmp_path, device):
    table, recording, scratch = tmp_path / "t.csv", tmp_path / "r.latency", tmp_path / "scratch"
    scratch.mkdir()
    environment = {**os.environ, "PLANT_DELAYS": "1", "TMPDIR": str(scratch)}
    done = command(
        *("coldstart", *model_words(tmp_path, "Slow"), "--device", device, "--json"),
        *("--repeats", 1, "--remedies", "meta,lazy-modules"),
        *("--csv", table, "--save", recording),
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    data = done.document
    phases = {phase["id"]: phase["ms"] for phase in data["phases"]}
    print(phases, data["total_ms"], data["second_call_ms"])
    assert list(phases) == list(PHASES)
    for trial in data["trials"]:
        assert sum(trial["phases_ms"].values()) == pytest.approx(trial["total_ms"], rel=0.03)
        assert all(trial["phases_ms"][phase] >= ms for phase, ms in DELAYS_MS.items())
    assert phases["import-model"] < DELAYS_MS["import-model"] + 290
    assert phases["construct"] < DELAYS_MS["construct"] + 290
    assert phases["read-weights"] + phases["apply-weights"] < 290
    assert (phases["device-init"] > 0) == (device == "cuda")
    assert data["second_call_ms"] < 290
    assert {"name": "planted_delays.py", "phase": "import-model"}.items() <= next(
        each for each in data["imports"] if each["name"].startswith("planted")
    ).items()

    (meta,) = data["remedies"]
    assert meta["outputs_match"] is True
    if torch.__version__ >= "2.11":  # on torch 2.6, the first use of meta takes half a second
        assert meta["trials"][0]["phases_ms"]["construct"] < 290
    assert [each["id"] for each in data["not_applicable"]] == ["lazy-modules"]
    assert not list(scratch.glob("latencygui-*"))

    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["row"] == "phase"]
    written = {row["id"]: float(row["ms"]) for row in rows if row["loader"] == "usual"}
    assert written == pytest.approx(phases)
    assert "From launch to first result" in command("report", recording).stdout


def test_a_model_that_fails_is_named_with_its_error(command, tmp_path):
    done = command("coldstart", *model_words(tmp_path, "Broken"), "--device", "cpu", "--json")
    assert (done.returncode, done.document["error"]["id"]) == (3, "model-failed")
    assert "ValueError: no such luck" in done.document["error"]["text"]


@pytest.mark.parametrize(("status", "words"), [(3, "exit status 3"), (-11, "Segmentation fault")])
def test_a_process_that_ends_without_a_traceback_is_named_with_its_exit(status, words):
    assert str(_failure(status, "")).startswith(f"its process ended with {words}")


@pytest.mark.parametrize("words", [("--repeats", "0"), ("--remedies", "meta,magic")])
def test_bad_options_are_refused(command, words):
    done = command("coldstart", "demo:rollout", *words, "--json")
    assert (done.returncode, done.document["error"]["id"]) == (2, "usage")
    assert words[1].split(",")[-1] in done.document["error"]["text"]


@pytest.mark.cuda
@pytest.mark.parametrize("remedy", ["eager-modules", "no-init", "benchmark-off"])
def test_cuda_settings_are_tried_in_fresh_processes(command, tmp_path, remedy):
    done = command(
        *("coldstart", *model_words(tmp_path, "Plain"), "--device", "cuda", "--json"),
        *("--repeats", 1, "--remedies", remedy),
        *(["--cudnn-benchmark"] if remedy == "benchmark-off" else []),
    )
    assert done.returncode == 0, done.stderr
    (tried,) = done.document["remedies"]
    usual, changed = (each["trials"][0]["phases_ms"] for each in (done.document, tried))
    print(remedy, usual, changed)
    assert (tried["outputs_match"], tried["verdict"]) == (True, "unknown")
    if remedy == "no-init":
        assert changed["device-init"] == 0
        assert changed["to-device"] > usual["to-device"]
