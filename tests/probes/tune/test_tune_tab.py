from pathlib import Path

import pytest
from PySide6.QtGui import QGuiApplication
from winners_folder import run_moved

from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import load_recording

pytestmark = pytest.mark.preloaded("torch")

MODELS = Path(__file__).parent / "tune_models.py"


@pytest.mark.preloaded("torch", "transformers.models.gpt2.modeling_gpt2")
def test_a_decoder_is_found_and_applied_with_its_token_figures(open_window, tmp_path):
    pytest.importorskip("transformers")
    user = open_window(f"{MODELS}:uncached", generate=3, prompt_tokens=40, threads=1)
    user.wait_for_calls(2)
    tab = user.window.tabs.show_tab("tune")
    assert not tab.tolerance.isVisible()
    tab.budget.setValue(1)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    tune = tab.shown.data
    best = tune.candidate(tune.best)
    assert tab.candidates.chosen == best.id == "static-cache" and best.output_error < 1e-5
    assert best.token_ms < 15 < best.original_token_ms
    assert best.times_floor == pytest.approx(best.token_ms / tune.original.floor_ms)
    assert tab.candidates.headerItem().text(5) == "Token" and "3 requests" in tab.caveats.text()
    variables = {}
    exec(best.snippet, variables)
    assert variables["y"].shape == (1, 43) and variables["model"] is variables["generate"]
    assert "faster with static cache: " in tab.answer.sentence.text()
    user.click(tab.answer.next)
    (folder := tmp_path / "out").mkdir()
    user.choose_file(folder)
    run_moved(folder, f"assert model is generate and y.tolist() == {variables['y'].tolist()}")

    user.page.request_bar.flip()  # Apply must go back to generating.
    user.until(lambda: not user.status.settings.generate and user.status.phase == "idle")
    user.next_run(lambda: user.click(tab.apply), 5)
    user.until(lambda: user.summary.tokens and user.summary.tokens.median_ms)
    tokens = user.summary.tokens
    assert tokens.new_tokens == 3 and tokens.median_ms < 15 < tokens.first_token_ms
    assert tokens.decoding.cache_bytes == pytest.approx(2 * 2 * 128 * 32 * 4, abs=8)
    assert "generate = speed_up(model)" in user.page.side.code.text.toPlainText()


def test_the_winner_is_copied_applied_live_removed_and_kept(open_window, tmp_path):
    user = open_window(f"{MODELS}:trap", save=tmp_path / "tuned.latency")
    before_ms = user.wait_for_calls(60).latency.median
    tab = user.window.tabs.show_tab("tune")
    tab.budget.setValue(1)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    assert tab.candidates.chosen == tab.result.data["best"] == "inference-mode"
    assert "ran out" in tab.caveats.text()
    left_out = {each.id: each.reason for each in tab.shown.data.candidates}
    assert left_out["onnxruntime"] == "The budget left no time to try it."
    assert any("aotinductor" in name for name in left_out)
    user.click(tab.copy)
    assert "torch.inference_mode()(model)" in QGuiApplication.clipboard().text()

    applied = user.next_run(lambda: user.click(tab.apply), 60)
    assert user.page.isVisible() and applied.conditions.settings.speedups == ("inference-mode",)
    assert applied.latency.median < 0.8 * before_ms
    assert "model = speed_up(model)" in user.page.side.code.text.toPlainText()
    assert "without the speed-ups" in tab.notes.text()
    removed = user.next_run(lambda: user.click(user.page.settings.remove_speedups), 60)
    assert removed.latency.median > 1.25 * applied.latency.median
    user.window.close()
    saved = load_recording(tmp_path / "tuned.latency")
    assert saved.latest("tune").data == shareable(tab.result.data)
