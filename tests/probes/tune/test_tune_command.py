import json
import subprocess
import sys
from pathlib import Path

import pytest
from window_driver import read_csv
from winners_folder import run_moved

from latencygui.__main__ import main
from latencygui.probes.presenter import result_text
from latencygui.records.recording import Result

HERE = Path(__file__).parent
MODELS = HERE / "tune_models.py"


@pytest.mark.preloaded("torch", "torch._dynamo")
def test_each_way_of_going_wrong_is_one_row_and_the_winner_holds_alone(command, tmp_path):
    words = ("--no-compile", "--feedback", "--timeout", 3, "--csv", tmp_path / "tune.csv")
    words += ("--html", tmp_path / "tune.html", "--out", tmp_path / "new" / "out")
    done = command("tune", f"{MODELS}:trap(True)", "--device", "cpu", *words, "--json")
    assert done.returncode == 0, done.stderr
    data = done.document
    rows = {each["id"]: each for each in data["candidates"]}
    for name, outcome, said in (
        ("channels-last", "failed", "hung"),
        ("fold-bn", "rejected", "on fresh input 4"),  # the only one that takes the other branch
        ("fp16", "failed", "TypeError: no halves"),
        ("autocast-fp16", "failed", "Segmentation fault"),
        ("onnxruntime", "failed", ""),  # at its branch, or at --timeout
    ):
        assert (rows[name]["outcome"], rows[name]["accepted"]) == (outcome, False)
        assert said in rows[name]["reason"] and rows[name]["speedup"] is None
    assert (data["check"]["inputs"], data["check"]["feedback_steps"]) == (5, 8)

    best = rows[data["best"]]
    assert "inference-mode" in best["id"] and best["is_fresh"] and best["output_error"] < 1e-6
    assert 1.3 < best["low"] <= best["speedup"] <= best["high"] < 2.3
    written = {row["id"]: row for row in read_csv(tmp_path / "tune.csv")}
    assert written.keys() == rows.keys() and written[best["id"]]["best"] == "true"
    assert float(written[best["id"]]["speedup"]) == pytest.approx(best["speedup"], abs=1e-6)
    assert f"still loads the model from {MODELS}" in done.stderr
    said = run_moved(tmp_path / "new" / "out", "assert y.is_inference()")
    assert float(said.split()[-2]) == pytest.approx(best["latency_ms"], rel=0.25)

    assert "The winner as code" in (tmp_path / "tune.html").read_text("utf-8")
    assert result_text(Result("tune", data)).endswith(best["code"].rstrip())

    (tmp_path / "pasted.py").write_text(best["snippet"])
    words = [sys.executable, HERE / "snippet_alone.py", tmp_path / "pasted.py"]
    alone = json.loads(subprocess.check_output(words, cwd=tmp_path))
    assert alone["error"] < 1e-6
    assert alone["latency_ms"] == pytest.approx(best["latency_ms"], rel=0.15)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("tune", "demo:rollout", "--tolerance", "nan"), "tolerance cannot be nan"),
        (("tune", "demo:rollout", "--budget", "0"), "budget cannot be 0"),
        (("tune", "demo:rollout", "--out", __file__), "it is not a folder"),
        (("tune", "demo:rollout", "--out", f"{__file__}/a/b"), "command.py is not a folder"),
        (("tune", "demo:rollout", "--out", ""), "--out is empty"),
        (("run", "demo:rollout", "--speedups", "onnxruntime+cuda-graph"), "exclude each other"),
        (("run", "demo:rollout", "--speedups", "fp8"), "no speed-up called 'fp8'"),
        (("run", "demo:rollout", "--speedups", "fp16+bf16"), "exclude each other"),
    ],
)
def test_bad_options_name_their_cure(words, said, capsys):
    assert main([*words, "--json"]) == 2
    assert said in json.loads(capsys.readouterr().out)["error"]["text"]
