"""The HTML report, in a real browser where there is one, and the Markdown summary."""

import dataclasses
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from latencygui.export.html_report import write_html
from latencygui.export.markdown_summary import format_markdown
from latencygui.export.svg_plot import TOP
from latencygui.findings.run_report import report_recording
from latencygui.records.folders import resource
from latencygui.records.recording import Result
from latencygui.records.samples import SAMPLE, GrowingArray
from latencygui.storage.recording_file import load_recording, save_recording

NASTY = '</title></pre><script>document.title="ran"</script><img src=x> *é* | `a` [b](c) _d_ &lt;'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def recording():
    whole = load_recording(resource("lesson-queue.latency"))
    for lesson in ("profiler", "coldstart"):
        whole.results += load_recording(resource(f"lesson-{lesson}.latency")).results
    whole.results += [Result("tune", {"candidates": 3}), Result(NASTY, {})]
    whole.model = dataclasses.replace(whole.model, name=NASTY)
    whole.runs[-1].name, whole.runs[-1].note = NASTY, f"# one\n\n{NASTY}"
    return whole


@pytest.mark.parametrize("browser", [None, "chromium"])
def test_the_page_has_every_figure_and_names_stay_text(recording, tmp_path, browser):
    path, reports = tmp_path / "a report é.html", report_recording(recording)
    write_html(path, recording, reports)
    text = path.read_text("utf-8")
    if browser:
        if not shutil.which(browser):
            pytest.skip("needs chromium")
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        words = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
        text = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=60).stdout
    page = Page(text)
    assert not [
        tag for tag, has in page.tags if tag in ("script", "img") or {"src", "href"} & {*has}
    ]
    assert page.text.count(NASTY) == 6  # title, heading, table, run, note and result
    assert sum(tag == "svg" for tag, _ in page.tags) == len(reports)
    for report in reports:
        assert report.stopwatch in page.text and report.cost_note in page.text
        assert all(finding.text in page.text for finding in report.findings)
    for said in (recording.environment.torch, "NVIDIA", "import-torch", "lstm", "newer latencygui"):
        assert said in page.text


def test_one_spike_in_many_calls_reaches_its_height(tmp_path):
    recording = load_recording(resource("lesson-queue.latency"))
    rows = np.zeros(200_000, SAMPLE)
    rows["start_ms"], rows["call_ms"], rows["event_ms"] = np.arange(len(rows)), 1, np.nan
    rows["call_ms"][150_000] = 1000
    (run,) = recording.runs = recording.runs[-1:]
    run.samples, run.stretches = GrowingArray(SAMPLE), []
    run.samples.extend(rows)
    write_html(tmp_path / "r.html", recording, report_recording(recording))
    tags = Page((tmp_path / "r.html").read_text("utf-8")).tags
    (band,) = (has["d"] for _, has in tags if has.get("class") == "stopwatch band")
    tops = np.array(re.findall(r" ([\d.]+)V", band), float)
    assert tops.min() < TOP + 15 and tops.argmin() / len(tops) == pytest.approx(0.75, abs=0.005)
    assert (tmp_path / "r.html").stat().st_size < 60_000


def test_report_writes_the_page_prints_the_summary_and_gets_past_a_damaged_result(
    recording, command, tmp_path
):
    save_recording(recording, saved := tmp_path / "saved.latency")
    done = command("report", saved, "--html", tmp_path / "r.html", "--markdown")
    assert done.returncode == 0 and done.stdout == format_markdown(
        recording, report_recording(recording)
    )
    assert NASTY in Page((tmp_path / "r.html").read_text("utf-8")).text
    assert "tune: This result is damaged" in command("report", saved).stdout
    assert "named twice" in command("report", saved, "--html", saved).stderr


def test_the_summary_renders_with_names_as_text(recording):
    markdown_it = pytest.importorskip("markdown_it")
    reports = report_recording(recording)
    page = Page(
        markdown_it.MarkdownIt().enable("table").render(format_markdown(recording, reports))
    )
    assert not {tag for tag, _ in page.tags} & {"script", "img", "a", "em", "code", "h1"}
    assert page.text.count(NASTY) == 5
    assert all(report.cost in page.text for report in reports)
    assert recording.environment.torch in page.text
