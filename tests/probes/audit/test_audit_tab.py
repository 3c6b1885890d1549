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
    assert "reads" in tab.answer.sentence.text() and "script.py:" in tab.answer.sentence.text()
    user.click(tab.answer.next)
    user.choose_file(tmp_path / "fix.diff")
    apply_diff(tmp_path / "fix.diff", tmp_path)
    user.click(tab.run)
    user.until(lambda: cells(tab, 0) == ["✓ sound"] * 2 and user.status.phase == "idle")
    assert tab.answer.next.text() == "Watch this script"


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


def test_a_finding_shows_and_a_script_with_no_timer_goes_to_the_watch(open_window, tmp_path):
    user = open_window()
    tab = user.window.tabs.show_tab("audit")
    text = """
        import time
        start = time.time()
        for pause in (0.2, 0, 0):
            time.sleep(pause)
        print((time.time() - start) / 3)
    """
    user.type_into(tab.script, str(write_script(tmp_path, text)))
    user.until(lambda: tab.result and tab.result.outcome == "finished")
    assert "script.py:5: The mean is mostly the first call" in tab.findings.text()
    assert tab.findings.isVisible() and "mostly the first call" in tab.answer.sentence.text()

    user.until(lambda: user.status.phase == "idle")
    script = write_script(tmp_path, "print('untimed')")
    user.type_into(tab.arguments, "'a b'")
    user.until(lambda: not tab.findings.isVisible() and user.status.phase == "idle")
    assert "nothing was checked" in tab.answer.sentence.text()
    assert tab.diff.placeholderText() != "Nothing to correct."
    user.click(tab.answer.next)
    fields = user.window.tabs.show_tab("watch").form
    assert (fields.script.text(), fields.arguments.text()) == (str(script), "'a b'")
