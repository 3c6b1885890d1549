"""Checks that VGG16's cold start adds up, and that the best remedy is at least 5 times faster.

    python benchmarks/cold_start.py [FOLDER]

FOLDER is one that packaging/record_coldstart.py has filled. Without it, the recording is made now.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from latencygui.probes.coldstart.result import LoaderTimes, from_json  # noqa: E402
from latencygui.storage.recording_file import load_recording  # noqa: E402

LOADING = ("read-weights", "construct", "apply-weights", "to-device")
TARGET = 5


def loading_ms(times: LoaderTimes | None) -> float:
    assert times is not None
    return sum(phase.ms for phase in times.phases if phase.id in LOADING)


def run_copied(snippet: str, folder: Path) -> float:
    """Runs the loader as a user would paste it, and returns the ms until it has its result."""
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
    data = from_json(result.data)
    usual_ms = loading_ms(data.times)
    loaders = [data.times, *(each.times for each in data.remedies if each.times)]
    trials = [trial for loader in loaders for trial in loader.trials]
    gap = max(abs(sum(trial.phases_ms.values()) / trial.total_ms - 1) for trial in trials)
    print(f"{result.conditions.device.label}, {len(trials)} processes")
    print(f"Phases against the outside time: {gap:.3%} apart at worst (target 3%)")
    print(f"{' + '.join(LOADING)}\n  {'usual':14} {usual_ms:8.0f} ms")
    equal = [each for each in data.remedies if each.outputs_match]
    equal.sort(key=lambda each: loading_ms(each.times))
    for each in equal:
        ms, error = loading_ms(each.times), each.output_error
        print(f"  {each.id:14} {ms:8.0f} ms {usual_ms / ms:6.1f} times, error {error:g}")
    if not equal:
        return False
    best = equal[0]
    print(f"Best: {best.id}, {usual_ms / loading_ms(best.times):.1f} times (target {TARGET})")
    assert best.times is not None
    copied_ms, recorded_ms = run_copied(best.snippet, folder), best.times.total_ms
    print(f"Its copied loader ran as it is: {copied_ms:.0f} ms (recorded {recorded_ms:.0f})")
    return gap <= 0.03 and usual_ms >= TARGET * loading_ms(best.times)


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
