"""The example notebook under a real kernel, and what a recording shows there."""

import re

import made_runs
import nbclient
import nbformat
import numpy as np
from conftest import ROOT

import latencygui
from latencygui.findings.run_report import report_recording
from latencygui.records.generation import GeneratedText
from latencygui.records.observations import Observations
from latencygui.records.recording import Recording

INTERRUPTED = """
import itertools, os, signal, sys, time

def interrupting(calls=itertools.count(1)):
    time.sleep(0.002)
    if next(calls) == 400:
        os.kill(os.getpid(), signal.SIGINT)  # which is what the Interrupt button does

(run,) = latencygui.measure(interrupting, (), seconds=60).runs
print(run["outcome"], run["iterations"], {"PySide6", "pyqtgraph"} & set(sys.modules))
"""


def test_the_example_runs_under_a_kernel_and_an_interrupt_keeps_the_calls(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # A kernel of the user's may be another Python.
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    notebook.cells.append(interrupted := nbformat.v4.new_code_cell(INTERRUPTED))
    progress = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] == "update_display_data":
                progress.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, *arguments)

    Client(notebook, timeout=120, resources={"metadata": {"path": str(ROOT)}}).execute()
    plain, queued, compared = (cell.outputs[-1].data["text/html"] for cell in cells[1:4])
    assert "True cost" in plain and "<svg" in plain and "no synchronize" in queued
    assert "int8 is slower than float32" in compared and "Why int8 is not faster" in compared
    assert any("true cost" in text for text in progress) and "Round" in "".join(progress)
    assert cells[1].outputs[0].data["text/plain"] == ""  # The progress has gone.
    assert interrupted.outputs[-1].text == "stopped 399 set()\n"


def test_a_million_calls_are_small_and_neither_text_nor_style_gets_out():
    run = made_runs.make_run({"call_ms": np.random.default_rng(0).lognormal(0, 0.1, 1_000_000)})
    run.name = "<script>alert(1)</script>"
    run.note, run.observations = "/home/ada/net", Observations(text=GeneratedText("diary", True))
    recording = Recording(model=run.conditions.model, runs=[run])
    shown = latencygui.Recording(recording, report_recording(recording))
    html = shown._repr_html_()
    for private in ("/ada/", "diary"):
        assert private in repr(shown)
        assert private not in html + shown._repr_mimebundle_()["text/plain"]
    assert len(html) < 60_000 and "999,999" in html
    assert "&lt;script&gt;" in html and not re.search(r"<(script|link|img|h\d)", html)
    (style,) = re.findall(r"<style>(.*)</style>", html)
    selectors = [each for rule in style.split("}")[:-1] for each in rule.split("{")[0].split(",")]
    assert len(selectors) > 30 and all(each.startswith(".latencygui.") for each in selectors)
    assert set(re.findall(r"var\((--\w+)", style)) - {"--share"} <= set(
        re.findall(r"(--\w+):", style)
    )
