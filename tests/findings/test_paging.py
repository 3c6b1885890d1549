"""Page faults on a CPU: counted rightly, named wherever they slow a figure, and cured."""

import dataclasses
import mmap
import os
import platform

import pytest
from conftest import ROOT
from made_runs import ids, make_run, report_of

from latencygui.probes.compare import present as compare
from latencygui.probes.sweep import present as sweep
from latencygui.probes.tune import present as tune
from latencygui.records.observations import MemoryPoint, Observations
from latencygui.records.page_faults import Paging, Usage
from latencygui.records.recording import DeviceInfo, Result

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

MODELS = ROOT / "tests" / "surprising_models.py"
PAGES = 40e6 / mmap.PAGESIZE  # of one call
ON_CPU = ("--device", "cpu", "--json")


def test_the_finding_counts_the_pages_and_its_cure_works(command):
    def finding(**variables):
        words = ("run", f"{MODELS}:paging", "--iterations", 130, *ON_CPU)
        (run,) = command(*words, env=os.environ | variables).document["runs"]
        return {each["id"]: each["text"] for each in run["findings"]}.get("page-faults")

    words = finding().removesuffix(".").split()
    assert float(words[words.index("were") + 1].replace(",", "")) == pytest.approx(PAGES, rel=0.05)
    assert finding(**dict(word.split("=") for word in words if "=" in word)) is None


@pytest.mark.parametrize(
    ("kept_bytes", "from_call", "in_process", "fires"),
    [
        (0, 0, False, True),
        (500 * 4096, 0, False, False),
        (0, 256, False, False),
        (0, 0, True, False),
    ],
    ids=["every call", "a leak", "only lately", "counts that hold our own work"],
)
def test_the_finding_beside_its_near_misses(kept_bytes, from_call, in_process, fires):
    run = make_run({"call_ms": [3.0] * 600}, device=DeviceInfo("cpu", "a CPU"))
    run.conditions = dataclasses.replace(run.conditions, in_process=in_process)
    paged = {calls: max(0, calls - from_call) for calls in (128, 256, 512)}
    points = (
        MemoryPoint(calls, calls * kept_bytes, Usage(calls, 500 * count, count, 2 * calls))
        for calls, count in paged.items()
    )
    run.observations = Observations(memory=tuple(points))
    assert ("page-faults" in ids(report_of(run))) == fires


@pytest.mark.preloaded("torch")
def test_compare_names_only_the_side_that_pages(command):
    sides = (f"{MODELS}:scaling(1)", f"{MODELS}:paging")
    data = command("compare", *sides, "--no-details", "--seconds", 1, *ON_CPU).document
    small, large = data["sides"]
    assert small["paging"] is None
    assert large["paging"]["faults"] == pytest.approx(PAGES, rel=0.05)
    notes = " ".join(compare.notes(compare.PRESENTER.from_json(data)))
    assert "each side was measured in two processes of its own" in notes
    assert data["comparisons"][0]["high"] > 1.1 * data["comparisons"][0]["ratio"]
    assert f"Page faults slowed {large['name']}: " in notes


@pytest.mark.preloaded("torch")
def test_a_sweep_counts_each_points_own_faults(command):
    words = ("sweep", f"{MODELS}:paging", "--over", "batch=1,2", "--seconds", 3, *ON_CPU)
    data = command(*words).document
    faults = [point["paging"]["faults"] for point in data["points"]]
    assert faults == pytest.approx([PAGES, 2 * PAGES], rel=0.05)
    details = sweep.details(sweep.PRESENTER.from_json(data))
    assert "Page faults slowed batch 1, batch 2 (batch " in " ".join(details)


@pytest.mark.preloaded("torch")
def test_tune_says_that_the_original_paged_and_the_winner_did_not(command):
    words = ("tune", f"{MODELS}:paging_unless_inferring", "--no-compile", "--budget", 2, *ON_CPU)
    data = tune.PRESENTER.from_json(command(*words).document)
    best = data.candidate(data.best)
    assert best.paging is None
    assert best.original_paging.faults == pytest.approx(PAGES, rel=0.05)
    assert "Page faults slowed the original: " in " ".join(tune.notes(Result("tune", data)))


@pytest.mark.parametrize(
    ("usage", "paging"),
    [
        (Usage(100, 50_000, 120, 180), Paging(500, 0.4)),
        (Usage(100, 50_000, 120, 1800), None),  # a small share
        (Usage(100, 500, 120, 180), None),  # threads that yield, or a model that reads files
        (Usage(10, 5_000, 12, 18), None),  # too short to divide the time
        (Usage(), None),
    ],
)
def test_system_time_is_put_down_to_faults_only_where_they_explain_it(usage, paging):
    assert usage.paging == paging
