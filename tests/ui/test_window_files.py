"""The window deletes and replaces no file unasked."""

import os
import shutil
from pathlib import Path

from conftest import ROOT
from PySide6.QtWidgets import QMessageBox

from latencygui.storage.claims import Claim
from latencygui.storage.recording_file import load_recording
from latencygui.storage.unsaved import new_unsaved_path, unsaved_recordings
from latencygui.ui.dialogs.unsaved import UnsavedDialog

SAMPLE = ROOT / "tests" / "data" / "format-1.latency"


def answer(user, text):
    box = user.dialog(QMessageBox)
    user.click(next(each for each in box.buttons() if text in each.text()))


def test_unsaved_recordings_stay_until_the_user_deletes_them(open_window):
    for name in ("old", "in-use", "other"):
        os.utime(shutil.copy(SAMPLE, new_unsaved_path(name)), (0, 0))
    (in_use,) = (path for path in unsaved_recordings() if "in-use" in path.name)
    user = open_window()
    page = user.window.start_page
    assert page.unsaved_total.text().startswith("3 unsaved recordings, 197 kB")
    user.click(page.unsaved)
    dialog = user.dialog(UnsavedDialog)
    assert dialog.table.topLevelItem(0).text(1) == "65.5 kB" and not dialog.delete.isEnabled()
    dialog.table.selectAll()
    user.click(dialog.delete)
    answer(user, "Cancel")
    assert len(unsaved_recordings()) == 3
    with Claim(in_use):
        user.click(dialog.delete)
        answer(user, "Delete")
    assert unsaved_recordings() == [in_use] and "still recording" in dialog.problem.text()
    dialog.table.selectAll()
    user.click(dialog.view)
    assert page.unsaved_total.text().startswith("1 unsaved recording, 65.5 kB")
    user.until(lambda: user.status.path == in_use)


def test_save_asks_about_the_file_that_it_would_replace(open_window, tmp_path):
    user = open_window(SAMPLE)
    user.until(lambda: user.status.reports)
    older = Path(shutil.copy(SAMPLE.with_stem("format-1-results"), tmp_path / "net.latency"))
    for reply, runs in (("Cancel", 1), ("Replace", 2)):
        user.window.commands["save"].trigger()
        user.choose_file(tmp_path / "net")
        answer(user, reply)
        user.until(lambda reply=reply: reply == "Cancel" or user.status.path == older)
        assert len(load_recording(older).runs) == runs

    (checkpoint := tmp_path / "best.pth").write_bytes(b"PK\3\4\0\0")
    user.window.exporter.export_picture(checkpoint, as_svg=False)
    assert "not a PNG picture" in user.window.banner.message.text()
    assert checkpoint.read_bytes() == b"PK\3\4\0\0"
