"""A server has none of Qt's system libraries.

test_notebook.py covers live models, and import-linter the workers.
"""

import subprocess
import sys

import pytest
from conftest import ROOT

from latencygui.probes import PROBES

PROGRAM = """
import sys
sys.path[:0] = [".", sys.argv.pop(1)]
import latencygui
from latencygui.__main__ import main

model, recordings, kinds = sys.argv[1], sys.argv[2], sys.argv[3:]
files = ["--html", "a.html", "--csv", "a.csv"]
assert main(["run", model, "--device", "cpu", "--iterations", "5", "--save", "a.latency"]) == 0
assert main(["compare", "a.latency", "a.latency", *files]) == 0
for name in ("format-1", "format-1-results", "format-1-watch"):  # These hold every kind of result.
    assert main(["report", f"{recordings}/{name}.latency", *files]) == 0
for kind in kinds:
    own = {"compare": ["empty.py:net"], "sweep": ["--over", "batch"]}.get(kind, [])
    is_script = kind in ("watch", "audit")
    assert main([kind, "loop.py" if is_script else "empty.py:net", *own]) == (0 if is_script else 2)
recording = latencygui.measure(model, device="cpu", iterations=5)
assert "<svg" in recording._repr_html_() and recording.to_columns()
assert latencygui.compare(["a.latency", "a.latency"]).comparisons
assert "latencygui.engine.hosts.remote.link" not in sys.modules  # Only --via needs it.
"""


@pytest.mark.preloaded("torch")
def test_nothing_but_the_window_imports_qt(tmp_path, small):
    mark = tmp_path / "imported"
    for name in ("PySide6", "pyqtgraph"):
        (tmp_path / f"{name}.py").write_text(
            f"open({str(mark)!r}, 'w')\nraise ImportError('libGL')"
        )
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "loop.py").write_text("for i in range(5):\n    sum(range(1000))\n")
    words = [sys.executable, "-c", PROGRAM, ROOT, small("tiny"), ROOT / "tests" / "data", *PROBES]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not mark.exists()
