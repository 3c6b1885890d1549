from pathlib import Path

import pytest
from PySide6.QtGui import QGuiApplication

from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import load_recording

pytestmark = pytest.mark.preloaded("torch")

MODELS = Path(__file__).parent / "tune_models.py"


def test_the_winner_is_copied_applied_live_removed_and_kept(open_window, tmp_path):
    user = open_window(f"{MODELS}:trap", save=tmp_path / "tuned.latency")
    before_ms = user.wait_for_calls(60).latency.median
    tab = user.window.tabs.show_tab("tune")
    tab.budget.setValue(1)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    assert tab.candidates.chosen == tab.result.data["best"] == "inference-mode"
    assert "ran out" in tab.caveats.text()
    user.click(tab.copy)
    assert "torch.inference_mode()(model)" in QGuiApplication.clipboard().text()

    applied = user.next_run(lambda: user.click(tab.apply), 60)
    assert user.page.isVisible() and applied.conditions.settings.speedups == ("inference-mode",)
    assert applied.latency.median < 0.8 * before_ms
    assert "model = speed_up(model)" in user.page.code.text.toPlainText()
    assert "without the speed-ups" in tab.notes.text()
    removed = user.next_run(lambda: user.click(user.page.settings.remove_speedups), 60)
    assert removed.latency.median > 1.25 * applied.latency.median
    user.window.close()
    saved = load_recording(tmp_path / "tuned.latency")
    assert saved.latest("tune").data == shareable(tab.result.data)
