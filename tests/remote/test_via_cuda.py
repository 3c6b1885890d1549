"""A real GPU behind a prefix. It needs no OpenSSH, which a GPU's container often lacks."""

import sys

import pytest


@pytest.mark.cuda
def test_a_prefix_gives_the_illusion_of_a_local_run(command, tmp_path):
    words = ["run", "demo:rollout", "--no-sync", "--seconds", 4, "--json"]
    via = ["--via", f"env XDG_CACHE_HOME={tmp_path}", "--python", sys.executable]
    here, there = (command(*words, *more).document["runs"][0] for more in ([], via))
    for run in (here, there):
        print(run["knee_iteration"], run["latency_ms"])
    assert "async-illusion" in [finding["id"] for finding in there["findings"]]
    assert there["knee_iteration"] == pytest.approx(here["knee_iteration"], abs=1)
    assert there["latency_ms"]["median"] == pytest.approx(here["latency_ms"]["median"], rel=0.03)
