"""Sweeps of models that generate."""

import pytest
from conftest import ROOT
from window_driver import read_csv

pytestmark = pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")

MODELS = ROOT / "tests" / "generating_models.py"


def sweep(command, model, *words):
    words = (*words, "--device", "cpu", "--seconds", 0.01, "--json")
    done = command("sweep", f"{MODELS}:{model}", *words)
    assert done.returncode == 0, done.stderr
    return done.document["points"]


def test_a_prompt_past_the_context_loses_no_other_point(command, tmp_path):
    words = ("--generate", 3, "--over", "prompt-tokens=4,253,254", "--csv", tmp_path / "t.csv")
    short, longest, past = sweep(command, "planted(30, 2)", *words)
    for point in (short, longest):
        made = point["generation"]
        assert (made["prompt_tokens"], made["new_tokens"]) == (point["value"], 3)
        assert point["latency_ms"] > made["first_token_ms"] > 30 > made["token_ms"]["median"] > 2
    assert longest["peak_bytes"] > short["peak_bytes"]
    assert past["state"] == "rejected" and "Shorten the prompt to 253" in past["error"]
    assert [row["prompt_tokens"] for row in read_csv(tmp_path / "t.csv")] == ["4", "253", ""]


def test_the_prompt_stays_the_same_while_the_new_tokens_change(command):
    one, many, past = sweep(command, "gpt2(n_positions=16)", "--over", "generate=1,6,16")
    assert [point["generation"]["new_tokens"] for point in (one, many)] == [1, 6]
    assert [point["generation"]["prompt_tokens"] for point in (one, many)] == [10, 10]
    assert one["generation"]["tokens_per_s"] is None and "context of 16" in past["error"]


def test_the_tab_plots_the_tokens_of_each_batch(open_window):
    user = open_window(f"{MODELS}:planted(2, 10)", generate=2, prompt_tokens=4)
    user.until(lambda: user.status.request)
    tab, refusals = user.window.tabs.show_tab("sweep"), []
    tab.failed.connect(refusals.append)
    user.until(tab.run.isEnabled)
    user.pick(tab.over, "size")
    user.click(tab.run)
    assert "A request has no one size" in refusals[0].text

    user.pick(tab.over, "batch")
    user.type_into(tab.values, "1,8")
    user.until(lambda: tab.shown and all(point.low for point in tab.shown.data.points))
    user.click(tab.cancel)
    user.until(lambda: user.status.phase == "idle")
    made = [point.generation for point in tab.shown.data.points]
    assert [each.batch for each in made] == [1, 8]
    assert made[0].tokens_per_s < 100 < made[1].tokens_per_s < 800
    assert tab.curves.token_rate in tab.curves.panes
    assert list(tab.curves.token_rate.dots.getData()[1]) == [each.tokens_per_s for each in made]
    assert tab.points.headerItem().text(6) == "Tokens/s"
