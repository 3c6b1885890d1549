"""Every kind of stopwatch, through the real command, on a stand-in for the GPU's queue."""

import os
import shlex
from dataclasses import replace

import pytest
from audit_scripts import apply_diff, kinds, labelled, verdicts, write_script

from latencygui.probes.audit.present import watch_command
from latencygui.probes.audit.result import Audit

OPENCV = """
    from torch import clock
    def getTickFrequency():
        return 1e7
    def getTickCount():
        return int(clock() * 1e7)
    class TickMeter:
        total = 0.0
        def start(self):
            self.began = clock()
        def stop(self):
            self.total += clock() - self.began
        def getTimeSec(self):
            return self.total
"""
QUEUED = """
    import cv2, datetime, time, timeit, torch
    from datetime import timezone
    from timeit import Timer, repeat
    now, wait, work = datetime.datetime.now, torch.cuda.synchronize, lambda: torch.launch(60)
    whole = time.time()
    timeit.timeit(work, number=1)  # timeit
    wait()
    repeat("work()", "wait()", repeat=2, number=1, globals=globals())  # repeat
    wait()
    timer = Timer(work)
    timer.timeit(1)  # Timer
    wait()
    start = now(timezone.utc)
    work()
    (now(timezone.utc) - start).total_seconds()  # now
    wait()
    start = datetime.datetime.utcnow()
    work()
    datetime.datetime.utcnow() - start  # utcnow
    wait()
    start = now().timestamp()
    work()
    time.time() - start  # timestamp
    wait()
    start = cv2.getTickCount()
    work()
    cv2.getTickFrequency() / (1 + (cv2.getTickCount() - start))  # ticks
    wait()
    meter = cv2.TickMeter()
    meter.start()
    work()
    meter.stop()  # meter
    wait()
    time.time() - whole  # whole
"""


def said(command, saved):
    return " ".join(command("report", saved).stdout.split())


def test_each_clock_around_queued_work_is_too_low_and_the_diff_mends_it(command, tmp_path):
    (tmp_path / "site-packages").mkdir()
    write_script(tmp_path / "site-packages", OPENCV, "cv2.py")
    text = f"\n    import sys; sys.path.append({str(tmp_path / 'site-packages')!r}){QUEUED}"
    script = write_script(tmp_path, text, queued=True)
    # A dialog writes a path so while another machine is chosen, and it stays in the form.
    named = f"/{script}" if os.name == "posix" else script
    document = command("audit", "--json", "--diff", tmp_path / "fix.diff", named).document
    timers = labelled(document)
    assert timers.pop("whole")["verdict"] == "sound" and document["unpaired"] == []
    assert " ".join(timers) == "timeit repeat Timer now utcnow timestamp ticks meter"
    for label, timer in timers.items():
        assert timer["verdict"] == "too-low" and 59 < timer["true_ms"] < 110, label

    apply_diff(tmp_path / "fix.diff", tmp_path)
    document = command("audit", "--json", script).document
    assert verdicts(document) == ["sound"] * 9
    assert min(timer["reads_ms"] for timer in document["timers"]) > 59


def test_timeit_reads_what_it_returns_in_each_form(command, tmp_path):
    text = """
        import time, timeit
        print(timeit.timeit("time.sleep(0.002)", "import time", number=5))  # text
        print(*timeit.Timer(lambda: time.sleep(0.03)).autorange())  # autorange
        timeit.timeit(lambda: time.sleep(0.02), timer=time.process_time, number=1)  # cpu
        def clock():
            return time.perf_counter()  # own
        timeit.repeat("pass", timer=clock, number=20_000, repeat=2)
    """
    document = command("audit", "--json", write_script(tmp_path, text)).document
    seconds, calls, longest = map(float, document["output"].split())
    text, autorange, cpu, own = document["timers"]
    assert (text["calls"], text["reads_ms"]) == (5, pytest.approx(seconds * 1e3))
    assert (autorange["calls"], autorange["reads_ms"]) == (calls, pytest.approx(longest * 1e3))
    assert (cpu["basis"]["kind"], own["count"], document["unpaired"]) == ("cpu-low", 2, [])


def test_cpu_time_rounding_and_a_part_of_a_timedelta_are_caught(command, tmp_path):
    text = """
        import time
        from datetime import datetime
        begun, cpu, thread = datetime.now(), time.process_time(), time.thread_time_ns()
        whole = int(round(time.time() * 1000))
        time.sleep(1.1)
        time.process_time() - cpu  # process
        time.thread_time_ns() - thread  # thread
        int(round(time.time() * 1000)) - whole  # whole ms
        print((datetime.now() - begun).microseconds / 1000)  # microseconds
        both = datetime.now() - begun  # both
        print(both.seconds + both.microseconds / 1e6)
        begun, whole = datetime.now(), int(time.time())
        time.sleep(0.02)
        print((datetime.now() - begun).microseconds)  # short
        print((datetime.now() - begun).seconds)  # seconds
        print((datetime.now() - begun).seconds >= 1)  # compared
        int(time.time()) - whole  # whole seconds
    """
    saved = tmp_path / "saved.latency"
    document = command("audit", "--json", "--save", saved, write_script(tmp_path, text)).document
    found = kinds(document)
    assert found.pop("whole seconds") in ("tick-low", "tick-high")
    assert found == {
        **dict.fromkeys(("whole ms", "both", "short", "compared"), "sound"),
        **dict.fromkeys(("process", "thread"), "cpu-low"),
        **{part: part for part in ("seconds", "microseconds")},
    }
    part, cpu = map(labelled(document).get, ("microseconds", "process"))
    assert part["reads_ms"] == pytest.approx(float(document["output"].split()[0]))
    assert part["verdict"] == "too-low" and min(part["true_ms"], cpu["true_ms"]) > 1099
    words = said(command, saved)
    assert "leaves out the whole seconds. Use .total_seconds()" in words and "CPU time" in words


def test_events_are_sound_unless_the_work_is_on_another_stream(command, tmp_path):
    text = """
        from torch import cuda, launch
        main, side = cuda.current_stream(), cuda.Stream()
        start, stop = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        def aside(ms):
            cuda.set_stream(side); launch(ms); cuda.set_stream(main)
        launch(100)
        start.record()
        launch(80)
        stop.record()  # behind a queue
        cuda.synchronize(); print(start.elapsed_time(stop))
        start.record()
        aside(80)
        stop.record(main)  # aside
        cuda.synchronize(); start.elapsed_time(stop)
        start.record()
        aside(80); main.wait_stream(side)
        stop.record()  # joined
        cuda.synchronize(); start.elapsed_time(stop)
        aside(300)
        start.record()
        stop.record()  # busy before
        cuda.synchronize(); start.elapsed_time(stop)
    """
    script = write_script(tmp_path, text, queued=True)
    document = command("audit", "--json", script).document
    queued, aside, *_ = document["timers"]
    assert list(kinds(document).values()) == ["sound", "too-low", "sound", "streams"]
    assert queued["reads_ms"] == queued["true_ms"] == float(document["output"])
    assert 79 < aside["true_ms"] < 81 + aside["reads_ms"] * 2


def test_what_was_not_checked_is_said_and_the_watch_is_offered(command, tmp_path):
    untimed = write_script(tmp_path, "print('done')", "it's $(a).py")
    lines = command("audit", untimed, "a b", "; ls").stdout.splitlines()
    assert "No timer found in it's $(a).py, so nothing was checked." in lines
    assert shlex.split(lines[-1]) == ["latencygui", "watch", str(untimed), "a b", "; ls"]

    text = """
        import array, time
        def now():
            return time.time()
        start = now()
        stamps = array.array("d", [now() for _ in range(4)])
        now() - start
    """
    saved, page = tmp_path / "saved.latency", tmp_path / "page.html"
    output = command("audit", "--save", saved, write_script(tmp_path, text), "secret").stdout
    assert "1 sound. Not checked: the clock at 1 other place." in output
    assert "script.py:5" in output and "latencygui watch" in output
    command("report", saved, "--html", page)
    assert "script.py ARGS" in page.read_text() and "secret" not in page.read_text()


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("~/my dir/a.py", """~/'my dir/a.py' 'a&b' 'say "hi"' 'a b\\'"""),
        ("C:\\my dir\\a.py", '"C:\\my dir\\a.py" "a&b" "say ""hi""" "a b\\\\"'),
    ],
)
def test_the_watch_is_quoted_for_the_script_s_system(script, words):
    audit = Audit(script, ("a&b", 'say "hi"', "a b\\"), "finished", 0, (), (), "", None, (), (), "")
    assert watch_command(audit) == f"latencygui watch {words}"
    assert "--python /opt/other/python " in watch_command(
        replace(audit, python="/opt/other/python")
    )
