import csv
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from audit_scripts import pairs, verdicts, write_script
from conftest import ROOT

ONE_TIMER = "import time\nstart = time.time()\ntime.sleep(0.01)\nprint(time.time() - start)\n"


def test_the_script_runs_as_under_python_and_its_timer_is_reported(command, tmp_path):
    write_script(tmp_path, "NAME = 'beside'", "neighbour.py")
    text = """
        import atexit, json, os, sys, threading, time, neighbour, __main__
        start = time.perf_counter()
        time.sleep(0.02)
        elapsed = time.perf_counter() - start
        seen = [__name__, __main__.__file__, sys.argv, sys.path[0], os.getcwd(), neighbour.NAME]
        print(json.dumps([elapsed, *seen, "torch" in sys.modules]))
        log = open(sys.argv[1], "w")
        threading.Timer(0.1, log.write, ["thread "]).start()
        atexit.register(log.write, "atexit")
    """
    script, log, table, saved = write_script(tmp_path, text), *(tmp_path / n for n in "lts")
    arguments = [str(log), "--csv", "a b", "-h"]
    done = command("audit", "--json", "--csv", table, "--save", saved, script, *arguments)
    assert done.returncode == 0 and log.read_text() == "thread atexit"
    elapsed, *seen = json.loads(done.document["output"])
    root = str(ROOT)
    argv = [str(script), *arguments]
    assert seen == ["__main__", str(script), argv, str(tmp_path), root, "beside", False]
    (timer,) = done.document["timers"]
    assert (timer["file"], timer["verdict"]) == (str(script), "sound")
    assert timer["reads_ms"] == timer["true_ms"] == pytest.approx(elapsed * 1e3)
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert (row["start_line"], row["stop_line"], row["verdict"]) == ("2", "4", "sound")
    assert "script.py:2 to 4: SOUND" in command("report", saved).stdout


def test_every_clock_is_watched_however_it_is_imported(command, tmp_path):
    clocks = ["now", "clock.monotonic", "perf_counter", "timeit.default_timer", "Held().clock"]
    clocks += ["time_ns", "clock.perf_counter_ns", "monotonic_ns"]
    text = "import timeit, time as clock\nfrom time import time as now\nfrom time import *\n"
    text += "class Held: clock = perf_counter\n"
    text += "".join(f"t = {each}(); sleep(0.01); {each}() - t\n" for each in clocks)
    text += "t = now() * 1000; sleep(0.01); 1e3 * now() - t\n"
    text += "t = time_ns() // 1000; sleep(0.01); time_ns() // 1000 - t\n"
    document = command("audit", "--json", write_script(tmp_path, text)).document
    assert pairs(document) == [(line, line, 1) for line in range(5, 15)]
    assert all(9.9 < timer["reads_ms"] < 5000 for timer in document["timers"])


def test_starts_and_stops_are_paired_as_the_script_pairs_them(command, tmp_path):
    text = """
        import logging, sched, timeit
        from time import time
        outer = time()
        for _ in range(5):
            start = time()
            time()
            stop = time()
            print(stop - start, stop - start)
        laps = [time() for _ in range(4)]
        [b - a for a, b in zip(laps, laps[1:])]
        class Watch:
            def __enter__(self):
                self.t0 = time()
            def __exit__(self, *_):
                self.ms = time() - self.t0
        with Watch():
            with Watch():
                timeit.timeit(lambda: logging.warning("libraries read clocks too"), number=2)
        time() - outer
    """
    document = command("audit", "--json", write_script(tmp_path, text)).document
    assert pairs(document) == [(3, 19, 1), (5, 7, 5), (9, 9, 3), *[(13, 15, 1)] * 2, (18, 18, 1)]
    assert sorted(t["called_from"][0]["line"] for t in document["timers"][3:5]) == [16, 17]
    assert [(each["line"], each["count"]) for each in document["unpaired"]] == [(6, 5)]


def test_our_own_time_inside_a_timer_is_owned_up_to(command, tmp_path):
    text = """
        from time import sleep, time
        outer = time()
        for _ in range(5000):
            inner = time()
            time() - inner
        time() - outer
        quiet = time()
        sleep(0.01)
        time() - quiet
    """
    outer, inner, quiet = command("audit", "--json", write_script(tmp_path, text)).document[
        "timers"
    ]
    assert outer["overhead_share"] > 0.2
    assert inner["overhead_share"] == 0 and quiet["overhead_share"] < 0.001


def test_readings_stay_numbers_and_a_long_loop_stays_small(command, tmp_path):
    text = """
        import copy, datetime, json, pickle, random, statistics, sys, time, numpy
        t, n = time.time(), time.time_ns()
        assert isinstance(t, float) and isinstance(n, int) and hash(t) == hash(float(t))
        assert type(time.time() - t) is type(t + 1) is float and type(time.time_ns() - n) is int
        assert repr(t) == f"{t}" == json.dumps(t) == repr(float(t)) and str(n) == str(int(n))
        assert type(pickle.loads(pickle.dumps(t))) is float and copy.deepcopy(t) == t
        assert b"latencygui" not in pickle.dumps([t, n, time.time])
        assert statistics.mean([t, t]) == t and statistics.mean([n, n]) == n
        assert (t - numpy.zeros(2)).tolist() == numpy.array([t, t]).tolist() == [t] * 2
        assert 2 * "a" * (n // n) == "aa" and datetime.datetime.fromtimestamp(t).year > 2000
        assert type([*{"saved": time.time()}.values()][0]) is float
        random.seed(1)
        state = random.getstate()
        def loop(count):
            for _ in range(count):
                t = time.time()
                time.time() - t
            return sys.getallocatedblocks()
        before = loop(3000)
        assert loop(20_000) - before < 10_000 and random.getstate() == state
    """
    done = command("audit", "--json", write_script(tmp_path, text))
    assert done.returncode == 0, done.document["output"]
    assert (16, 17, 20_000) in pairs(done.document)


@pytest.mark.parametrize(
    ("ending", "status", "error", "said"),
    [
        ("raise ValueError('no luck')", 3, "model-failed", "ValueError: no luck"),
        ("import sys; sys.exit(0)", 0, None, ""),
        ("import sys; sys.exit('goodbye')", 3, "model-failed", "exit status 1"),
        ("import os; os._exit(0)", 0, None, ""),
        ("import os; os._exit(7)", 3, "model-failed", "exit status 7"),
        ("time.sleep(1); import os; os.abort()", 3, "worker-died", ""),
        ("while True: pass", 3, "timeout", "--timeout"),
    ],
)
def test_every_ending_keeps_the_report(command, tmp_path, ending, status, error, said):
    script = write_script(tmp_path, ONE_TIMER + ending)
    done = command("audit", "--json", "--timeout", 2 if error == "timeout" else 60, script)
    assert (done.returncode, done.document.get("error", {}).get("id")) == (status, error)
    assert said in done.stderr and "latencygui/worker" not in done.document["output"]
    assert "latencygui/probes" not in done.document["output"]
    assert pairs(done.document) == [(2, 4, 1)] and float(done.document["output"].split()[0]) > 0


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_keeps_the_report(tmp_path):
    flag = tmp_path / "flag"
    script = write_script(tmp_path, f"{ONE_TIMER}open({str(flag)!r}, 'w')\ntime.sleep(600)")
    words = [sys.executable, "-m", "latencygui", "audit", "--json", script]
    with subprocess.Popen(words, stdout=subprocess.PIPE, cwd=ROOT) as process:
        while not flag.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        document = json.loads(process.communicate()[0])
    assert (process.returncode, document["ending"]) == (130, "stopped")
    assert pairs(document) == [(2, 4, 1)]


def test_bad_input_is_refused(command, tmp_path):
    script, broken = write_script(tmp_path, ONE_TIMER), write_script(tmp_path, "def (", "b.py")
    for words, said in (
        ([tmp_path / "missing.py"], "does not exist"),
        ([tmp_path], "is not a file"),
        ([broken], "is not valid Python"),
        (["--diff", script, script], "named twice"),
    ):
        done = command("audit", *words)
        assert done.returncode == 2 and said in done.stderr
    assert script.read_text() == ONE_TIMER


def test_real_torch_on_a_cpu_is_sound_and_its_workers_and_checkpoints_work(command, tmp_path):
    text = """
        import io, time, torch
        if __name__ == "__main__":
            for batch in torch.utils.data.DataLoader(torch.ones(3, 8), num_workers=1):
                start = time.time()
                torch.nn.Linear(8, 8)(batch)
                elapsed = time.time() - start
            torch.save({"elapsed": elapsed, "saved": time.time()}, file := io.BytesIO())
            torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    """
    done = command("audit", "--json", write_script(tmp_path, text))
    assert done.returncode == 0, done.document["output"]
    assert pairs(done.document) == [(4, 6, 3)] and verdicts(done.document) == ["sound"]
    assert done.document["environment"]["torch"]
