"""Watches scripts that need no torch: the pass, its figures, its files and how it ends."""

import csv
import os
import signal
import sqlite3
import subprocess
import sys

import pytest
from conftest import ROOT
from watch_scripts import findings, line, slept, tops_ms, write

from latencygui.records.errors import Failure
from latencygui.storage.recording_file import load_recording

PLANTED = """
    import sys, time
    def prepare():
        time.sleep(0.005)
        return "<b>=1"
    def frames():
        for number in range(12):
            time.sleep(0.010)
            yield number
    for warm in range(3):
        time.sleep(0.001)
    for epoch in range(2):
        for frame in frames():
            prepare()
            if frame % 2:
                time.sleep(0.040)
    print("done", sys.argv[1:])
"""


@pytest.fixture
def watch(command, tmp_path):
    def run(text, *options, after=(), **more):
        return command("watch", "--json", *options, write(tmp_path, text), *after, **more)

    return run


def test_a_planted_loop_is_found_recorded_and_exported(watch, command, tmp_path):
    saved, passes, spans, page = (tmp_path / n for n in ("a.latency", "p.csv", "s.csv", "r.html"))
    done = watch(PLANTED, "--fps", 25, "--save", saved, "--csv", passes, after=["--json", "secret"])
    found = done.document
    assert (done.returncode, done.stderr) == (0, "done ['--json', 'secret']\n")
    assert (found["ending"], found["exit_status"], found["findings"]) == ("finished", 0, [])
    assert (found["loop"]["line"], found["loop"]["passes"]) == (12, 24)
    assert {9, 11, 12} <= {each["line"] for each in found["loops"]}
    assert found["runs"][0]["iterations"] == 24
    assert tops_ms(found) == pytest.approx(found["pass_ms"])
    assert line(found, "for frame")["cost_ms"] == slept(10)
    assert line(found, "0.040")["count"] == pytest.approx(0.5, abs=0.05)
    inner = line(found, "0.005")
    assert inner["cost_ms"] == slept(5)
    assert found["statements"][inner["parent"]]["source"] == "prepare()"
    assert 0.45 < found["budget"]["missed"] < 0.7

    again = command("report", saved, "--json", "--spans-csv", spans, "--html", page)
    assert again.document["results"][0]["statements"] == found["statements"]
    rows = list(csv.DictReader(spans.open()))
    for each in csv.DictReader(passes.open()):
        own = [r for r in rows if r["iteration"] == each["iteration"] and not r["parent"]]
        total_ms = sum(float(r["cost_ms"]) for r in own)
        assert total_ms == pytest.approx(float(each["timer_ms"]), rel=1e-4)
    assert "script.py:13 > script.py:3" in {each["span"] for each in rows}
    assert "&lt;b&gt;=1" in page.read_text("utf-8") and b"secret" not in saved.read_bytes()
    assert "|     time.sleep(0.005)" in command("report", saved).stdout

    with sqlite3.connect(saved) as database:
        database.execute("DELETE FROM span_names WHERE number > 2")
    database.close()
    with pytest.raises(Failure, match="damaged"):
        load_recording(saved)


@pytest.mark.parametrize(
    ("place", "loop_line", "passes"), [("script.py:9", 9, 3), ("11", 11, 2), ("script.py:2", 2, 24)]
)
def test_another_loop_or_a_function_can_be_chosen(watch, place, loop_line, passes):
    loop = watch(PLANTED.replace("0.040", "0"), "--loop", place).document["loop"]
    assert (loop["line"], loop["passes"]) == (loop_line, passes)


def test_a_later_loop_replaces_the_first_choice_in_the_file(watch, tmp_path):
    text = """
        import time
        for _ in range(20):
            time.sleep(0.015)
        for _ in range(30):
            time.sleep(0.025)
    """
    assert watch(text, "--save", tmp_path / "a.latency").document["loop"]["line"] == 4
    recording = load_recording(tmp_path / "a.latency")
    assert [len(run.samples) for run in recording.runs] == [30] and len(recording.results) == 1


HANDLERS = {
    "pool": "from concurrent.futures import ThreadPoolExecutor as Pool\n"
    "list(Pool(3).map(handle, range(12)))",
    "tasks": "async def main():\n    await asyncio.gather(*map(handle, range(12)))\n"
    "asyncio.run(main())",
}


@pytest.mark.parametrize("kind", HANDLERS)
def test_a_handler_is_the_pass_and_each_call_keeps_its_own_time(watch, kind):
    start, wait = ("async ", "await asyncio") if kind == "tasks" else ("", "time")
    body = f"{start}def handle(n):\n    {wait}.sleep(0.03)\n    {wait}.sleep(0.01)\n"
    found = watch(f"import asyncio, time\n{body}{HANDLERS[kind]}").document
    assert (found["loop"]["kind"], found["loop"]["passes"]) == ("function", 12)
    assert [each["cost_ms"] for each in found["statements"]] == [slept(30), slept(10)]
    assert "at the same time" in found["notes"][0]


def test_a_line_is_blamed_for_its_own_time_and_a_stall_that_returns_is_no_first_call(
    command, tmp_path
):
    text = """
        import time
        def seconds(turn):
            time.sleep(0.001)
            return 0 if turn % 20 else 0.2
        for turn in range(21):
            time.sleep(seconds(turn))
            time.sleep(0.002)
    """
    printed = command("watch", write(tmp_path, text)).stdout
    assert "script.py:6 itself costs" in printed
    assert "first-call" not in printed and "Host clock" not in printed


def test_a_loop_that_only_prints_the_result_is_not_the_pass(watch):
    found = watch("import time\ntime.sleep(0.5)\nfor label in 'abc':\n    label.upper()").document
    assert found["loop"]["kind"] == "script" and found["loops"][0]["line"] == 3


def test_a_callback_says_how_much_time_passes_between_its_calls(watch):
    text = """
        import sched, time
        def step():
            time.sleep(0.002)
        library = sched.scheduler()
        for turn in range(12):
            library.enter(0.02 * turn, 0, step)
        library.run()
    """
    found = watch(text).document
    assert found["loop"]["line"] == 2 and "The rest passes between them" in found["notes"][0]


def test_leaving_a_with_block_and_a_last_short_turn_are_not_charged_to_other_lines(watch):
    text = """
        import contextlib, itertools, time
        frames = itertools.count()
        while True:
            if next(frames) == 6:
                break
            with contextlib.ExitStack() as stack:
                stack.callback(time.sleep, 0.02)
    """
    found = watch(text).document
    assert found["loop"]["passes"] == 6
    assert line(found, "with ")["cost_ms"] == slept(20) and line(found, "callback")["cost_ms"] < 3


def test_a_loop_inside_a_package_needs_include(command, tmp_path):
    library = """
        import time
        def predict():
            for item in range(8):
                time.sleep(0.01)
                yield item
                time.sleep(0.004)
    """
    write(tmp_path, library, "target/engine/__init__.py")
    (tmp_path / "target" / "engine-1.0.dist-info").mkdir()
    write(tmp_path, "from . import predict\nlist(predict())", "target/engine/__main__.py")
    script = write(tmp_path, "import engine\nlist(engine.predict())")
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "target")}}
    whole = command("watch", "--json", script, **options).document
    assert (whole["loop"]["kind"], whole["runs"][0]["iterations"]) == ("script", 1)
    assert line(whole, "predict")["cost_ms"] == slept(112)
    for words in (["--include", "engine", script], ["-m", "engine"]):
        found = command("watch", "--json", *words, **options).document
        assert (found["loop"]["line"], found["loop"]["passes"]) == (3, 8)
        assert found["pass_ms"] == slept(14)


def test_a_tight_loop_loses_its_marks_but_not_its_time(watch):
    text = """
        import time
        def square(n):
            return n * n
        for _ in range(6):
            began = time.perf_counter()
            total = 0
            for n in range(200_000):
                total += square(n)
            print((time.perf_counter() - began) * 1e3, total)
    """
    done = watch(text)
    found, printed = done.document, [each.split() for each in done.stderr.splitlines()]
    assert {int(total) for _, total in printed} == {sum(n * n for n in range(200_000))}
    own_ms = [float(ms) for ms, _ in printed[-found["steady_passes"] :]]
    assert line(found, "for n in")["cost_ms"] == pytest.approx(sum(own_ms) / len(own_ms), rel=0.1)
    assert "Marks were dropped inside script.py:7, script.py:2" in found["notes"][0]


def test_more_marks_than_the_ring_holds_lose_no_pass(watch):
    found = watch("for n in range(80_000):\n    n + 1", "--loop", 1).document
    assert found["loop"]["passes"] == found["runs"][0]["iterations"] == 80_000
    assert "of this short pass is its 2 marks" in " ".join(found["notes"])


ENDINGS = {
    "raise KeyError('boom')": ("model-failed", "failed with KeyError"),
    "os._exit(7)": ("model-failed", "exit status 7"),
    "os.abort()": ("worker-died", "crashed at script.py:5"),
    "time.sleep(60)": ("timeout", "script.py:5 took over 2 s"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_was_measured_outlives_the_script(watch, ending, tmp_path):
    text = "import os, time\nfor n in range(99):\n    time.sleep(0.002)\n    if n == 9:\n"
    text += f"        {ending}\n    time.sleep(0.002)"
    done = watch(text, "--timeout", 2, "--save", tmp_path / "a.latency")
    error = done.document["error"]
    assert (done.returncode, error["id"]) == (3, ENDINGS[ending][0])
    assert ENDINGS[ending][1] in error["text"] and done.document["ending"] == "failed"
    assert len(load_recording(tmp_path / "a.latency").runs[0].samples) == 9


ENDLESS = """
    import time
    try:
        for n in range(10**9):
            print("going", flush=True) if n == 5 else time.sleep(0.005)
    finally:
        print("tidied")
"""


def test_a_limit_ends_the_script_as_an_interrupt_does(watch):
    done = watch(ENDLESS, "--iterations", 7, "--loop", 3)
    assert (done.returncode, done.stderr) == (0, "going\ntidied\n")
    assert (done.document["ending"], done.document["loop"]["passes"]) == ("stopped", 7)
    assert watch(ENDLESS, "--seconds", 0.2).document["ending"] == "stopped"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_keeps_the_passes(tmp_path):
    words = [sys.executable, "-m", "latencygui", "watch", write(tmp_path, ENDLESS)]
    with subprocess.Popen(words, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "going\n"
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert process.returncode == 130 and "tidied\n" in printed and "script.py:3 takes" in printed


def test_the_script_behaves_as_it_does_alone(command, tmp_path):
    write(tmp_path, "def fail(items):\n    for item in items:\n        1 / item\n", "own/helper.py")
    text = """
        import argparse, inspect, multiprocessing, random, sys, threading, warnings
        def work(n):
            return n + 1
        if __name__ == "__main__":
            import helper
            parser = argparse.ArgumentParser()
            parser.add_argument("--csv")
            random.seed(1)
            for _ in range(12):
                print(random.random(), parser.parse_args())
            print(input(), inspect.getsource(helper.fail), threading.active_count(), sys.path[0])
            print("numpy" in sys.modules, sys.getprofile())
            warnings.warn("careful")
            for way in multiprocessing.get_all_start_methods()[:2]:
                with multiprocessing.get_context(way).Pool(1) as pool:
                    print(pool.map(work, range(30))[-1])
            helper.fail([1, 0])
    """
    script = write(tmp_path, text, "own/script.py")
    options = {"input": "typed\n", "env": os.environ | {"PYTHONWARNINGS": "ignore:This process"}}
    done = command("watch", script, "--csv", "x", **options)
    assert not list(script.parent.glob("*/helper*"))
    words = [sys.executable, script, "--csv", "x"]
    alone = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.stdout.startswith(alone.stdout) and "typed" in alone.stdout
    assert done.stderr.startswith(alone.stderr) and "ZeroDivisionError" in alone.stderr


def test_bad_input_gets_its_cause_and_replaces_no_file(command, tmp_path):
    good, saved = write(tmp_path, PLANTED), tmp_path / "a.latency"
    for words, cause in (
        ([write(tmp_path, "for x in:\n", "bad.py")], "for x in:\n            ^\nSyntaxError"),
        ([tmp_path / "none.py"], "does not exist"),
        ([], "Name a script"),
        (["-m", "no_such_module"], "Could not run the module"),
        (["--loop", "here", good], "FILE:LINE"),
        (["--fps", "0", good], "above 0"),
        (["--include", "torch", good], "cannot be marked"),
    ):
        done = command("watch", "--save", saved, *words)
        assert (done.returncode, cause in done.stderr, saved.exists()) == (2, True, False), words
    done = command("watch", "--loop", "script.py:4", good)
    assert done.returncode == 2 and "Choose line 2, 6, 9, 11, 12." in done.stderr


def test_secrets_in_the_source_and_the_output_stay_out_of_files(command, tmp_path):
    text = """
        camera = "rtsp://admin:hunter22@camera/1"
        settings = {"api_key": "hunter22", "pad_token": "<pad>"}
        PASSWORD = 'hunter22'
        key = "hf_hunter22hunter22hunter22hunter22"
        print(PASSWORD)
    """
    files = [tmp_path / name for name in ("a.latency", "a.html")]
    done = command("watch", "--save", files[0], "--html", files[1], write(tmp_path, text))
    assert done.stdout.count("hunter22") == 8
    for content in (each.read_bytes() for each in files):
        assert b"hunter22" not in content and b"@camera/1" in content and b"pad" in content


def test_a_leak_and_the_collector_are_found(watch):
    text = """
        import gc, sys, time
        kept, junk = [], [[] for _ in range(300_000)]
        for n in range(90):
            time.sleep(0.01)
            kept.append(b"x" * 1_000_000)
            if n % 10 == 9:
                gc.collect()
    """
    assert findings(watch(text).document) == [("memory-growth", 3), ("gc-pause", 7)]
