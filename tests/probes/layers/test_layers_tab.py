"""The Layers tab, on a real worker."""

import json
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from window_driver import read_csv

pytestmark = pytest.mark.preloaded("torch", "torch._dynamo")

MODELS = Path(__file__).with_name("layer_models.py")


def shown(tree, parent=None, column=0):
    """The text of one column, top to bottom."""
    model, texts = tree.model(), []
    parent = parent or tree.rootIndex()
    for row in range(model.rowCount(parent)):
        texts.append(model.index(row, column, parent).data())
        texts += shown(tree, model.index(row, 0, parent), column)
    return texts


def test_profiling_leaves_the_live_model_alone_and_fills_the_tab(open_window, qtbot, tmp_path):
    user = open_window(f"{MODELS}:scarred")
    user.wait_for_calls(5)
    tab = user.window.tabs.show_tab("layers")
    tab.first_call.setChecked(False)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    data, page = tab.result.data, tab.tree_page
    assert data["latency_ms"] < 60 < 100 <= data["total_ms"]
    assert "longer" in tab.answer.detail.text()

    assert shown(page.tree) == ["(model)", "0", "1", "2", "(unattributed)"]
    page.tree.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    names = shown(page.tree)
    assert names.index("0") > max(names.index("1"), names.index("2"))
    qtbot.keyClicks(page.search, "linear")
    assert shown(page.tree) == ["(model)", "2"]
    page.tree.pick(3)
    assert shown(page.kernels) == ["aten::linear"]
    page.search.clear()
    box = next(box for box in page.icicle.boxes if box.label.startswith("Scarred 0"))
    centre = page.icicle.rectangle(box).center().toPoint()
    qtbot.mouseClick(page.icicle, Qt.MouseButton.LeftButton, pos=centre)
    assert page.tree.currentIndex().data() == "0"
    qtbot.keyClick(page.icicle, Qt.Key.Key_Plus)
    quarter_ms = data["total_ms"] / 4
    assert page.icicle.view_ms == pytest.approx((quarter_ms, 3 * quarter_ms))

    user.click(tab.export)
    user.choose_file(tmp_path / "layers.csv")
    assert [line["path"] for line in read_csv(tmp_path / "layers.csv")][:2] == ["(model)", "0"]
    user.click(tab.export_trace)
    user.choose_file(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "aten::linear" in [event["name"] for event in events]
    for index in range(tab.pages.count()):
        tab.pages.setCurrentIndex(index)
        tab.grab()  # an error while painting fails the test

    user.window.tabs.show_tab("latency")
    assert user.start(20).timer_ms < 60
