import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from audit_scripts import labelled
from conftest import ROOT

pytestmark = pytest.mark.cuda

HERE = Path(__file__).resolve().parent
FIVE = {
    "no_synchronize": "too-low",
    "correct_synchronize": "sound",
    "empty_cache_after_stop": "too-low",
    "timed_cpu": "too-high",
    "stop_only_synchronize": "too-high",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(HERE / "scripts", tmp_path_factory.mktemp("audit") / "scripts")


@pytest.fixture(scope="module")
def audit(folder):
    """Audits each script once, since a run takes several seconds."""
    documents = {}

    def run(name):
        if name not in documents:
            words = ["-m", "latencygui", "audit", "--json", "--save", folder / f"{name}.latency"]
            done = subprocess.run(
                [sys.executable, *words, folder / f"{name}.py"],
                capture_output=True,
                cwd=ROOT,
                env={**os.environ, "LATENCYGUI_HOME": str(folder)},
            )
            (folder / f"{name}.json").write_bytes(done.stdout)
            documents[name] = json.loads(done.stdout)
        return documents[name]

    return run


def reference_ms(document):
    assert "error" not in document, document["output"]
    return float(re.search(r"reference (\S+)", document["output"])[1])


@pytest.mark.parametrize("name", FIVE)
def test_the_five_scripts_get_their_verdict_and_true_cost(audit, name):
    document = audit(name)
    reference, (timer,) = reference_ms(document), document["timers"]
    print(f"\n{name}: {timer['verdict']} {timer['intervals']}", end=" ")
    print(f"reads {timer['reads_ms']}, true {timer['true_ms']}, reference {reference}")
    assert timer["verdict"] == FIVE[name]
    assert timer["true_ms"] == pytest.approx(reference, rel=0.05)
    assert bool(document["diff"]) == (FIVE[name] != "sound")
    if FIVE[name] == "too-low":  # a synchronize of ours would have ended the illusion
        assert timer["basis"]["reads_ms"] < reference / 2


@pytest.mark.skipif(not shutil.which("git"), reason="applies the diff with git")
def test_the_diffs_make_all_five_sound(audit, folder):
    for name in FIVE:
        if diff := audit(name)["diff"]:
            subprocess.run(["git", "apply"], input=diff.encode(), cwd=folder, check=True)
    (folder / "corrected.py").write_text(f"import {', '.join(FIVE)}\n")
    document = audit("corrected")
    assert [timer["verdict"] for timer in document["timers"]] == ["sound"] * 5
    assert document["diff"] == ""


def test_near_misses_get_no_wrong_verdict(audit, folder):
    document = audit("near_misses")
    reference = reference_ms(document)
    labels = re.findall(r"# (sound|unknown|too-\w+): (.*)", (folder / "near_misses.py").read_text())
    timers = {t["source"][-1]["text"].rpartition(": ")[2]: t for t in document["timers"]}
    print(document["output"])
    for name, timer in timers.items():
        print(name, timer["intervals"], timer["reads_ms"], timer["true_ms"])
    assert {name: t["verdict"] for name, t in timers.items()} == {n: v for v, n in labels}
    for name in ("once", "side stream", "replay"):
        assert timers[name]["true_ms"] == pytest.approx(reference, rel=0.05)
    assert "still queued True" in document["output"]  # 5,000 readings did not wait for the GPU


def test_cuda_is_left_to_the_script_and_a_device_assert_keeps_the_report(audit, folder):
    (folder / "asserts.py").write_text(
        "import time, torch\n"
        "start = time.time()\n"
        "print('initialised', time.time() - start >= 0 and torch.cuda.is_initialized())\n"
        "x = torch.ones(4, device='cuda')\n"
        "start = time.time()\n"
        "x[torch.tensor([9], device='cuda')]\n"
        "time.sleep(0.2)\n"
        "elapsed = time.time() - start\n"
        "torch.cuda.synchronize()\n"
    )
    document = audit("asserts")
    assert "initialised False" in document["output"]
    assert "device-side assert" in document["error"]["text"]
    assert [timer["verdict"] for timer in document["timers"]] == ["sound", "unknown"]


def test_the_other_stopwatches(audit):
    pytest.importorskip("cv2")
    document = audit("other_stopwatches")
    reference, timers = reference_ms(document), labelled(document)
    for label, timer in timers.items():
        print(label, timer["intervals"], timer["reads_ms"], timer["true_ms"])
    assert len(timers) == 11
    assert {
        label: f"{t['verdict']}: {label.partition(': ')[2]}" for label, t in timers.items()
    } == {label: label for label in timers}
    for label, timer in timers.items():
        if label.startswith("too-low"):
            calls = timer["calls"] or 1
            assert timer["true_ms"] / calls == pytest.approx(reference, rel=0.1), label
    assert [each["id"] for each in document["findings"]] == ["first-call-in-mean"]
