"""The window on a small screen, and what each tab says first."""

import pytest
from conftest import ROOT
from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtWidgets import QApplication, QLabel, QMenu, QPushButton, QScrollArea

from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.folders import resource
from latencygui.records.recording import DeviceInfo
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.application import create_window

pytestmark = pytest.mark.preloaded("torch")

DATA = ROOT / "tests" / "data"
SMALL = QSize(1024, 640)


def area_in_window(widget):
    return QRect(widget.mapTo(widget.window(), QPoint()), widget.size())


def assert_fits(user):
    """Shrinks the window. No label or button may be cut off, or lie on another."""
    window = user.window
    window.resize(SMALL)
    user.watch(0.05)
    assert window.size() == SMALL
    scrolls = window.findChildren(QScrollArea)
    parts = [
        each
        for kind in (QLabel, QPushButton)
        for each in window.findChildren(kind)
        if each.isVisible() and each.text() and not any(s.isAncestorOf(each) for s in scrolls)
    ]
    for index, part in enumerate(parts):
        area = area_in_window(part)
        assert window.rect().contains(area), part.text()
        assert part.width() >= min(part.minimumSizeHint().width(), part.minimumWidth() or 1e9)
        assert part.height() >= part.heightForWidth(part.width()), part.text()
        assert not any(area.intersects(area_in_window(other)) for other in parts[:index])


def test_the_plot_has_half_of_the_window_and_the_answer_leads_on(open_window, small):
    user = open_window(small("sleeper(5)"), device="cpu-queue", synchronize=False)
    page, answer = user.page, user.page.answer
    user.until(lambda: user.status.reports and "queue-full" in user.finding_ids)
    user.watch(0.05)
    assert user.window.size() == QSize(1280, 720) and page.side.findings.cards[0].isVisible()
    assert page.plots.width() * page.plots.height() >= 1280 * 720 / 2
    assert answer.sentence.text().startswith("Emulated, a call takes")
    assert "that your stopwatch read" in answer.sentence.text()
    assert_fits(user)

    assert user.next_run(lambda: user.click(answer.next)).conditions.settings.synchronize
    user.until(lambda: answer.next.text() == "See where the time goes")
    user.stop()
    first_run = page.plots.live.latency.vb.sceneBoundingRect()
    point = page.plots.mapFromScene(first_run.left() + 3, first_run.center().y())
    user.qtbot.mouseClick(page.plots.viewport(), Qt.MouseButton.LeftButton, pos=point)
    assert page.report is user.status.reports[0] and not page.table.isVisible()
    user.window.commands["runs"].trigger()
    assert page.table.isVisible() and page.table.selected_rows() == [0]
    for box in (page.model_bar.architecture, page.model_bar.weights):  # as some files need
        box.show()
    user.window.commands["more"].trigger()
    assert_fits(user)

    page.table.clearSelection()
    user.click(answer.next)
    user.until(lambda: user.status.probe)
    assert user.status.probe.kind == user.window.tabs.current_kind == "layers"


def test_every_tab_fits_a_small_screen_and_opens_with_its_answer(open_window):
    user = open_window()
    for path, answers in {
        resource("lesson-profiler.latency"): {"layers": "73% of a call"},
        resource("lesson-coldstart.latency"): {"coldstart": "9.45\u00a0s after launch"},
        DATA / "format-1-results.latency": {
            "sweep": "batch",
            "audit": ".py",
            "tune": None,
            "compare": None,
        },
        DATA / "format-1-watch.latency": {"watch": "A pass of the loop"},
    }.items():
        user.window.opener.open(str(path))
        user.until(lambda path=path: user.status.path == path)
        for kind, words in answers.items():
            tab = user.window.tabs.show_tab(kind)
            assert tab.result
            assert_fits(user)
            if words:
                assert words in tab.answer.sentence.text() and tab.answer.next.isVisible()
    assert user.window.tabs.show_tab("layers").open.isVisible()
    user.window.commands["lesson-queue"].trigger()
    user.until(lambda: user.window.lessons.next.isVisible() and user.page.isVisible())
    assert_fits(user)


def test_a_first_window_leaves_room_for_its_frame(qtbot, monkeypatch):
    screen = type(QApplication.primaryScreen())
    monkeypatch.setattr(screen, "availableSize", lambda _: QSize(1280, 720))
    window = create_window(ProcessHost, Settings(), Limits())
    qtbot.addWidget(window)
    window.show()
    assert 1024 <= window.width() <= 1280 - 8 and 640 <= window.height() <= 720 - 40


@pytest.mark.parametrize("has_gpu", [False, True])
def test_the_first_screens_buttons_stay_put_when_the_devices_become_known(open_window, has_gpu):
    user = open_window()
    page = user.window.start_page
    user.watch(0.05)
    before = [(each.text(), area_in_window(each)) for each in (page.recorded, page.demo)]
    page.show_devices(
        [DeviceInfo("cuda:0" if has_gpu else "cpu", "it", queues_work=has_gpu)], False
    )
    user.watch(0.05)
    assert [(each.text(), area_in_window(each)) for each in (page.recorded, page.demo)] == before
    assert page.demo.isEnabled() and ("emulates" in page.machine.text()) != has_gpu


def test_the_next_steps_of_a_cold_start_and_of_a_watch(open_window):
    user = open_window(resource("lesson-coldstart.latency"))
    user.until(lambda: user.window.tabs.current_probe)
    tab = user.window.tabs.current_probe
    tab.remedies.choose("usual")
    user.click(tab.answer.next)
    assert "torch.jit.load" in QApplication.clipboard().text()

    user.window.opener.open(str(DATA / "format-1-watch.latency"))
    user.until(lambda: user.window.tabs.current_kind == "watch")
    tab = user.window.tabs.current_probe
    line = int(tab.answer.next.text().rstrip("…").split()[-1])
    assert f".py:{line} " in tab.answer.sentence.text()
    user.click(tab.answer.next)
    menu = user.dialog(QMenu)
    assert menu.actions()[0].text().endswith(f"as far as line {line}")
    menu.close()
