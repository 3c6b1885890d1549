"""The Compare tab, on real workers."""

from dataclasses import replace
from pathlib import Path

import pytest
from window_driver import read_csv

from latencygui.probes.compare.result import Reason

pytestmark = pytest.mark.preloaded("torch", "torch._dynamo")

MODELS = Path(__file__).with_name("compared_models.py")


def cells(table):
    items = map(table.topLevelItem, range(table.topLevelItemCount()))
    return [[item.text(column) for column in range(table.columnCount())] for item in items]


def test_a_comparison_is_shown_exported_reopened_and_made_with_no_model(open_window, tmp_path):
    saved = tmp_path / "kept.latency"
    user = open_window(f"{MODELS}:staged(2)", save=saved)
    user.wait_for_calls(40)
    tab = user.window.tabs.show_tab("compare")
    user.click(tab.sides.add)
    user.until(tab.sides.rows[1].isVisible)
    user.click(tab.sides.rows[0].remove)
    (side,) = tab.sides.rows
    side.model.setText(f"{MODELS}:staged(14)")
    side.settings.setText("device=mps, input=1 4")
    side.devices.actions()[0].trigger()
    assert side.changes[0] == "input=1 4" and side.changes[1] != "device=mps"
    side.settings.setText("dtype=float64 speedups=channels-last")

    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    assert "staged(14) is slower than compared_models.py:staged(2)" in tab.answer.sentence.text()
    figures = {row[0]: row[1:] for row in cells(tab.figures)}
    assert figures["Input"] == ["1x4:float32", "1x4:float64"]
    assert "On the same input, the output of side 2 " in tab.answer.detail.text()
    assert tab.answer.next.text() == "Find a speed-up"
    assert figures["Parameters"] == ["20", "20"]
    first, other = tab.result.data["sides"]
    assert min(first["first_call_ms"], other["first_call_ms"]) > 200  # each paid the start-up
    assert other["peak_bytes"] > first["peak_bytes"] >= 20 * 4
    assert cells(tab.layers)[0][0] == "2 (Wait)"
    tab.grab()  # an error while painting fails the test

    user.click(tab.export)
    user.choose_file(tmp_path / "compare.csv")
    _, ratio, layer, *_ = read_csv(tmp_path / "compare.csv")
    assert float(ratio["ratio"]) == pytest.approx(4, rel=0.3)
    assert float(layer["this_side_ms"]) - float(layer["first_side_ms"]) == pytest.approx(12, abs=4)

    user.click(tab.sides.replace_first)
    tab.sides.typed_side.model.setText("other.py:net")
    assert tab.options().sides[0].request.source == "other.py:net"
    user.click(tab.sides.typed_side.remove)
    assert tab.options().sides[0].request.source == f"{MODELS}:staged(2)"

    verdict = tab.answer.sentence.text()
    user.window.close()
    again = open_window()
    again.window.opener.open(str(saved))
    again.until(lambda: again.status.is_opened)
    tab = again.window.tabs.show_tab("compare")
    assert tab.answer.sentence.text() == verdict

    again.type_into(tab.sides.typed_side.model, str(saved))  # and the second side is the same
    again.until(lambda: tab.answer.sentence.text() != verdict)
    assert "kept.latency #2 against kept.latency #1 is inconclusive" in tab.answer.sentence.text()


def test_the_next_step_follows_from_the_verdict(open_window, monkeypatch):
    user = open_window()
    tab = user.window.tabs.show_tab("compare")
    tab.details.setChecked(False)
    tab.sides.typed_side.model.setText(f"{MODELS}:staged(14)")
    tab.sides.rows[0].model.setText(f"{MODELS}:staged(2)")
    tab.sides.rows[0].settings.setText("dtype=float64")
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")

    def asked_after(**changes):
        data, asked = tab.shown.data, []
        with monkeypatch.context() as patch:
            patch.setattr(tab, "start_with", asked.append)
            comparisons = (replace(data.comparisons[0], **changes),)
            tab.next_step(replace(data, comparisons=comparisons)).take()
        return asked[0]

    assert asked_after(verdict="inconclusive").seconds == 20
    graphed = asked_after(reasons=(Reason("launch-bound", "", ""),))
    assert [side.settings.speedups for side in graphed.sides] == [("cuda-graph",)] * 2

    assert tab.answer.next.text() == "Open side 2"
    user.click(tab.answer.next)
    user.wait_for_calls(3)
    conditions = user.summary.conditions
    assert conditions.model.source.endswith("staged(2)") and conditions.workload.dtype == "float64"
