from audit_scripts import apply_diff, write_script
from window_driver import read_csv

SCRIPT = """
    import os, sys, time, torch
    start = time.time()
    time.time() - start
    start = time.time()
    torch.launch(100)
    print("<b>took</b>", time.time() - start, sys.argv[1:], os.path.exists("torch.py"))
"""


def cells(tab, column):
    return [tab.timers.item(row, column).text() for row in range(tab.timers.rowCount())]


def test_choose_run_save_the_diff_and_run_again(open_window, tmp_path):
    user = open_window()
    tab = user.window.tabs.show_tab("audit")
    user.click(tab.run)
    assert "Choose one" in user.wait_for_failure().text

    user.click(tab.browse)
    user.choose_file(write_script(tmp_path, SCRIPT, queued=True))
    user.type_into(tab.arguments, "--name 'a b'")
    user.until(lambda: tab.result and tab.result.outcome == "finished")
    assert cells(tab, 0) == ["✓ sound", "▼ too low"]
    assert "still queued" in tab.explanation.text()
    assert "torch.launch(100)" in tab.source.toPlainText()
    assert tab.output.toPlainText().endswith("['--name', 'a b'] True")
    tab.timers.selectRow(0)
    assert tab.heading.text() == "Sound: script.py:2 to 3"

    user.click(tab.export)
    user.choose_file(tmp_path / "timers.csv")
    assert [row["verdict"] for row in read_csv(tmp_path / "timers.csv")] == ["sound", "too-low"]
    user.click(tab.save)
    user.choose_file(tmp_path / "fix.diff")
    apply_diff(tmp_path / "fix.diff", tmp_path)
    user.click(tab.run)
    user.until(lambda: cells(tab, 0) == ["✓ sound"] * 2 and user.status.phase == "idle")
    assert not tab.save.isEnabled()


def test_a_script_that_hangs_shows_its_timers_and_can_be_cancelled(open_window, tmp_path):
    user = open_window()
    tab = user.window.tabs.show_tab("audit")
    user.type_into(
        tab.script, str(write_script(tmp_path, SCRIPT + "    time.sleep(600)", queued=True))
    )
    user.until(lambda: tab.timers.rowCount() == 2)
    user.click(tab.cancel)
    user.until(lambda: user.status.phase == "idle")
    assert tab.result.outcome == "stopped" and cells(tab, 0) == ["✓ sound", "▼ too low"]
