"""VGG16's cold start: do the phases add up, and is the best remedy at least 5 times faster?

    python benchmarks/cold_start.py [FOLDER]

FOLDER is one that packaging/record_coldstart.py has filled. Without it, the recording is made now.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from latencygui.storage.recording_file import load_recording  # noqa: E402

LOADING = ("read-weights", "construct", "apply-weights", "to-device")
TARGET = 5


def loading_ms(loader: dict[str, Any]) -> float:
    return float(sum(phase["ms"] for phase in loader["phases"] if phase["id"] in LOADING))


def run_copied(snippet: str, folder: Path) -> float:
    """Milliseconds until the loader, as a user would paste it, prints after its result."""
    (folder / "copied.py").write_text(f"{snippet}print(tuple(y.shape))\n", encoding="utf-8")
    began = time.perf_counter()
    command = [sys.executable, "-u", "copied.py"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.readline().strip()
        ms = (time.perf_counter() - began) * 1e3
    if process.returncode or printed != "(1, 1000)":
        sys.exit(f"The copied loader failed: exit status {process.returncode}, printed {printed!r}")
    return ms


def judge(folder: Path) -> bool:
    result = load_recording(folder / "lesson-coldstart.latency").latest("coldstart")
    assert result is not None and result.conditions is not None
    data, usual_ms = result.data, loading_ms(result.data)
    trials = [trial for loader in (data, *data["remedies"]) for trial in loader["trials"]]
    gap = max(abs(sum(t["phases_ms"].values()) / t["total_ms"] - 1) for t in trials)
    print(f"{result.conditions.device.label}, {len(trials)} processes")
    print(f"Phases against the outside time: {gap:.3%} apart at worst (target 3%)")
    print(f"{' + '.join(LOADING)}\n  {'usual':14} {usual_ms:8.0f} ms")
    equal = sorted((each for each in data["remedies"] if each["outputs_match"]), key=loading_ms)
    for each in equal:
        ms, error = loading_ms(each), each["output_error"]
        print(f"  {each['id']:14} {ms:8.0f} ms {usual_ms / ms:6.1f} times, error {error:g}")
    if not equal:
        return False
    best = equal[0]
    print(f"Best: {best['id']}, {usual_ms / loading_ms(best):.1f} times (target {TARGET})")
    copied_ms = run_copied(best["snippet"], folder)
    print(f"Its copied loader ran as it is: {copied_ms:.0f} ms (recorded {best['total_ms']:.0f})")
    return gap <= 0.03 and usual_ms >= TARGET * loading_ms(best)


def main() -> bool:
    if len(sys.argv) > 1:
        return judge(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        script = ROOT / "packaging" / "record_coldstart.py"
        options = ["--repeats", "3", "--remedies", "meta-mmap,direct"]
        subprocess.run([sys.executable, script, folder, *options], check=True)
        return judge(Path(folder))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
