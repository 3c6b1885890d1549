"""A model that generates is timed token by token from the window."""

import wave

import generating_models
import numpy as np
import pytest
from conftest import ROOT
from made_runs import make_run
from window_driver import read_csv

from latencygui.protocol.run_messages import add_tokens
from latencygui.records.generation import Decoding, GeneratedText
from latencygui.records.observations import DtypeSpeed, Observations
from latencygui.records.recording import Recording
from latencygui.records.settings import NO_REQUEST
from latencygui.storage.recording_file import save_recording
from latencygui.text.tokens import run_figures

MODELS = ROOT / "tests" / "generating_models.py"
pytestmark = pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")


def shown_figures(user):
    figures = user.page.side.headline.tokens | user.page.side.tokens.figures
    return {title: each.value.text() for title, each in figures.items() if each.isVisible()}


def mend_length(user, length):
    run = len(user.status.reports) + 1
    user.page.request_bar.length.setValue(length)
    user.until(lambda: not user.status.failure)
    user.wait_for_calls(2, run)


def test_one_click_generates_and_each_prompt_replaces_the_last(open_window, tmp_path, small):
    user = open_window(generating_models.save(generating_models.gpt2(), tmp_path / "gpt2"))
    page, bar = user.page, user.page.request_bar
    user.wait_for_calls(2)
    assert "“Generate tokens”" in page.side.notes.text() and "--" not in page.side.notes.text()
    assert user.next_run(lambda: user.click(bar.switch), 2).tokens.new_tokens == 32
    user.next_run(lambda: user.type_into(page.model_bar.input, "input_ids=1x9:int64"), 1)
    user.next_run(lambda: bar.new_tokens.setValue(6), 1)
    typed = user.next_run(lambda: user.type_into(bar.prompt, "the gpu waits"), 2)
    assert (typed.tokens.decoding.prompt_tokens, typed.tokens.new_tokens) == (3, 6)

    bar.length.setValue(300)
    assert "past this model's context of 256" in user.wait_for_failure().text
    assert len(user.status.reports) == 5 and not bar.prompt.text()
    mend_length(user, 0)
    assert bar.prompt.text() == "the gpu waits" and not user.window.banner.isVisible()

    (tmp_path / "prompt.txt").write_text("a gpu is fast today")
    user.click(bar.choose_file)
    from_file = user.next_run(lambda: user.choose_file(tmp_path / "prompt.txt"), 2)
    assert from_file.tokens.decoding.prompt_tokens == 5
    assert user.labels()[-1] == "another prompt"
    user.next_run(lambda: user.click(bar.fresh_lengths), 2)
    user.until(lambda: user.summary.observations.fresh_lengths)
    user.stop()
    expected = {title: value for title, value, _ in run_figures(user.summary)}
    assert shown_figures(user) == {**expected, "A request": user.report.cost}
    assert {"Floor", "Cache", "Fresh lengths"} <= expected.keys()
    assert page.side.tokens.text.isVisible() and page.plots.height() > user.window.height() * 0.4

    user.export(tmp_path / "tokens.csv", "spans")
    rows = [row for row in read_csv(tmp_path / "tokens.csv") if row["run"] == "8"]
    times_ms = np.array([float(row["cost_ms"]) for row in rows]).reshape(-1, 6)
    medians = np.median(times_ms[user.summary.warmup_iterations :], axis=0)
    pane, scale = page.plots.tokens, page.plots.latency_scale
    assert scale.ms(pane.median.getData()[1]) == pytest.approx(medians[1:], rel=1e-4)
    assert scale.ms(pane.first.getData()[1]) == pytest.approx(times_ms[0, 1:], rel=1e-4)
    assert scale.ms(pane.floor.getData()[1][0]) == pytest.approx(user.summary.tokens.floor_ms)

    user.export(tmp_path / "report.html", "html")
    assert "In some runs: A call is one forward" in (tmp_path / "report.html").read_text("utf-8")

    user.window.commands["generate"].trigger()
    assert user.start(2).tokens is None
    assert page.side.headline.cost.isVisible() and not page.plots.shows_tokens
    again = user.next_run(lambda: user.click(bar.switch), 1).conditions.settings
    assert (again.generate, again.prompt_file) == (6, str(tmp_path / "prompt.txt"))
    (tmp_path / "prompt.txt").write_text("a gpu is slow today")
    user.click(bar.choose_file)
    user.next_run(lambda: user.choose_file(tmp_path / "prompt.txt"), 1)
    assert user.labels()[-1] == "another input"

    user.window.opener.open(small("sleeper(1)"))
    user.until(lambda: user.status.reports and not user.summary.conditions.model.can_generate)
    assert not bar.isVisible() and not user.window.commands["generate"].isEnabled()
    assert vars(user.status.settings).items() >= NO_REQUEST.items()


def test_a_prompt_without_a_tokenizer_stays_and_a_finding_tries_fresh_lengths(open_window):
    user = open_window(f"{MODELS}:planted(0, 0, 40)", generate=8, prompt="the gpu")
    bar = user.page.request_bar
    user.wait_for_failure()
    assert user.window.banner.message.text().endswith("Give a length under “prompt tokens”.")
    assert bar.prompt.text() == "the gpu"
    mend_length(user, 4)
    user.until(lambda: "new-shapes" in user.finding_ids)
    cards = user.page.side.findings.cards
    card = next(each for each in cards if each.try_it.text() == "Try it: fresh lengths on")
    assert user.next_run(card.try_it.click, 1).conditions.settings.fresh_lengths
    assert bar.fresh_lengths.isChecked() and not user.page.side.tokens.text.isVisible()


def test_a_speech_model_takes_a_wav_and_gives_the_real_time_factor(open_window, tmp_path):
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000))
    folder = generating_models.save(generating_models.whisper(), tmp_path / "whisper")
    user = open_window(folder, generate=4)
    bar = user.page.request_bar
    user.wait_for_calls(1)
    assert not bar.prompt.isEnabled() and not bar.length.isVisible()
    user.click(bar.choose_file)
    user.next_run(lambda: user.choose_file(tmp_path / "speech.wav"), 3)
    factor = float(shown_figures(user)["Real-time factor"])
    assert factor == pytest.approx(user.summary.latency.median / 1000, rel=0.01)
    assert user.next_run(lambda: user.click(bar.remove_file), 2).real_time_factor is None


def test_a_model_that_cannot_generate_says_so_and_goes_back_to_one_pass(open_window, small):
    user = open_window(small("sleeper(1)"), generate=4, prompt="the gpu")
    assert "cannot generate" in user.wait_for_failure().text
    user.click(user.page.request_bar.switch)
    user.until(lambda: user.status.reports)
    assert not user.page.request_bar.isVisible() and not user.window.banner.isVisible()


@pytest.mark.preloaded()
def test_a_recording_of_a_function_that_generates_shows_its_tokens(open_window, tmp_path):
    run = make_run({"call_ms": np.full(30, 530.0)})
    for sample in range(30):
        times_ms = [500, 10, 10, 10] if sample else [900, 20, 20, 20]
        add_tokens(run, {"sample": sample, "host_ms": times_ms, "cost_ms": times_ms})
    run.observations = Observations(
        decoding=Decoding(step_bytes=4_000_000),
        copy_rate=1e9,
        text=GeneratedText("<b>bold</b>"),
        dtype_speed=DtypeSpeed("bfloat16", 4, 0.9),
    )
    save_recording(Recording(model=run.conditions.model, runs=[run]), tmp_path / "one.latency")
    user = open_window(tmp_path / "one.latency")
    user.until(lambda: user.status.reports)
    page, figures = user.page, shown_figures(user)
    assert [figures[title] for title in ("First token", "Floor")] == ["500 ms", "4.00 ms"]
    assert not page.side.headline.busy.isVisible() and not page.request_bar.isVisible()
    assert page.side.tokens.text.text() == "<b>bold</b>"
    assert "Try it: bfloat16" in [card.try_it.text() for card in page.side.findings.cards]
    user.window.grab()
    written = {text for text, _ in page.plots.tokens.annotations.written}
    assert {"↑ first token 500 ms", "floor 4.00 ms"} <= written
    reading = "Run 1, token 3: median 10.0 ms, p10 10.0 ms, p90 10.0 ms; first request 20.0 ms"
    assert page.plots.tokens.describe(3.2) == reading

    user.export(tmp_path / "report.html", "html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in report for text in written) and "<b>bold" not in report
    assert "GPU busy" not in report
