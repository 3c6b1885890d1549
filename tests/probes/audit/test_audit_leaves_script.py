"""What a script computes, prints and saves is the same with and without the audit."""

import os
import re
import subprocess
import sys
import zipfile

import pytest
from audit_scripts import pairs, write_script

from latencygui.probes.audit.worker.rewriting.places import Place, PlaceFinder

HELPERS = '''
    """A docstring."""
    from __future__ import annotations
    from dataclasses import dataclass
    from time import perf_counter

    def now(device=None):
        return perf_counter()

    def between(first, second):
        return second - first

    @dataclass
    class Lap:
        began: float
        ended: float

        def cost(self):
            return self.ended - self.began
'''


@pytest.fixture
def both_ways(command, tmp_path):
    """Runs a script alone and audited, requires the same output, and gives the audit's JSON."""

    def run(text, between=lambda: None):
        script = write_script(tmp_path, text)
        alone = subprocess.run(
            [sys.executable, "-u", "-B", script],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        between()
        document = command("audit", "--json", script).document
        assert document["output"] == alone.stdout and document["exit_status"] == alone.returncode
        return document

    return run


def test_the_script_finds_the_process_as_python_leaves_it(both_ways, tmp_path):
    write_script(tmp_path, "MINE = True", "statistics.py")
    document = both_ways("""
        import os, sys
        print(sorted(globals()), sys.orig_argv[-1], sys.path, "numpy" in sys.modules)
        os.environ["TMPDIR"] = os.path.dirname(__file__)
        import pickle, statistics, tempfile, threading, time
        print(statistics.MINE, tempfile.gettempdir(), threading.active_count())
        print(pickle.dumps(time.time), time.time, 1 is 1)
        start = time.time()
        time.time() - start
    """)
    assert document["exit_status"] == 0 and pairs(document) == [(7, 8, 1)]


def test_readings_are_exact_numbers_and_are_paired_wherever_they_go(both_ways, tmp_path):
    write_script(tmp_path, HELPERS, "helpers.py")
    document = both_ways("""
        import json, pickle, queue, threading, time, yaml, helpers
        from helpers import Lap, between as apart, now
        a, b = now("cpu"), time.time_ns()
        print(type(a), type(b), type(a * 1000), len(yaml.safe_load(yaml.safe_dump([a, b]))))
        print(pickle.dumps(a)[-10:-9], helpers.__doc__, type(helpers.__loader__))
        apart(a, now())
        Lap(now(), now()).cost()
        waiting, log = queue.Queue(), {}
        waiting.put(("frame", time.time()))
        log["got"] = time.time()
        _, sent = waiting.get()
        log["got"] -= sent
        def report(pair):
            pair[1] - pair[0]
        threading.Thread(target=report, args=([time.time(), time.time()],)).start()
    """)
    assert document["exit_status"] == 0 and len(document["timers"]) == 4
    assert [each["line"] for each in document["unpaired"]] == [3]
    assert not list(tmp_path.glob("__pycache__/helpers*"))


@pytest.mark.parametrize("ending", ["helpers.between(None, start)", "import broken"])
def test_warnings_and_tracebacks_are_python_s_own(both_ways, tmp_path, ending):
    write_script(tmp_path, HELPERS, "helpers.py")
    write_script(tmp_path, "import time\nt = time.time() * 2\ndef (", "broken.py")
    document = both_ways(f"""
        import inspect, time, traceback, numpy, helpers
        start, ZEROS = time.time(), numpy.zeros(1)
        print(inspect.getsource(helpers.between), start / ZEROS)
        try:
            print(1, start / 0)
        except ZeroDivisionError:
            traceback.print_exc()
        {ending}
    """)
    assert "RuntimeWarning" in document["output"] and document["exit_status"] == 1


def test_what_is_saved_on_the_way_out_is_saved(both_ways, tmp_path):
    text = """
        import os, zipfile
        archive = zipfile.ZipFile(os.path.join(os.path.dirname(__file__), "out.zip"), "w")
    """
    write_script(tmp_path, text, "store.py")
    text = """
        import json, store
        class Log:
            def __del__(self):
                print(json.dumps("saved"))
        log = Log()
        store.archive.writestr("result", "1")
    """
    assert "saved" in both_ways(text, (tmp_path / "out.zip").unlink)["output"]
    assert zipfile.ZipFile(tmp_path / "out.zip").read("result") == b"1"


def test_torch_and_other_processes_take_readings_and_rewritten_functions(both_ways):
    document = both_ways("""
        import io, multiprocessing, time, warnings
        def spent(start: float, stop: float):
            return stop - start
        if __name__ == "__main__":
            import torch
            warnings.simplefilter("ignore")
            start = time.time()
            torch.save({"began": start}, file := io.BytesIO())
            print(type(torch.load(io.BytesIO(file.getvalue()), weights_only=True)["began"]))
            spent(start, time.time())
            graphs, x = [], torch.ones(2)
            backend = lambda graph, _: graphs.append(len(graph.graph.nodes)) or graph
            compiled = torch.compile(spent, backend=backend, fullgraph=True)
            print([compiled(x, x * n).tolist() for n in range(3)], graphs)
            print(torch.jit.script(spent)(1.0, 3.0), torch.fx.symbolic_trace(spent).code)
            def block(x, is_timed=False):
                began = time.time() if is_timed else 0
                rows = [x.sin() for _ in range(2)]
                for row in rows:
                    x = x.add(row)
                    x.relu_()
                mask = 0
                return x[mask] / (time.time() - began if is_timed else 2)
            compiled = torch.compile(block, backend=backend, fullgraph=True)
            print([compiled(x * n).tolist() for n in range(3)], graphs, block(x).tolist())
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(spent, (start, start)))
    """)
    assert document["exit_status"] == 0 and pairs(document) == [(7, 10, 1)]


def test_only_arithmetic_that_a_reading_can_reach_is_rewritten(tmp_path):
    text = """
        import math, time, not_yet_on_the_path
        from time import time as clock
        def inner_loop(values, start):
            return [math.sqrt(each - start) * 2 for each in values]
        @numba.njit
        def kernel(a, b):
            return a - b
        class Meter:
            def __init__(self, origin):
                self.laps = [origin]
            def forward(self, x, time):
                return x - time
            def last(self):
                return self.laps[-1] - self.laps[-2]  # this
        def main(data, name=time.strftime("%H")):
            start = clock()
            meter = Meter(start)
            kernel(start, inner_loop(model(data, start), len(name) - len(data)))
            spent = clock() - start  # this
            return spent * 1000 - data, start - 1
        ms = getattr(time, "time")() * 1000  # this
        gap = lambda a, b: b - a  # this
        gap(ms, ms)
        theirs = not_yet_on_the_path.now()
        theirs - theirs  # this
    """
    script = write_script(tmp_path, text)
    marked = [n for n, line in enumerate(script.read_text().splitlines(), 1) if "# this" in line]
    places = PlaceFinder().places_in(script).items()
    assert sorted(span[0] for (_, span), kinds in places if Place.ARITHMETIC in kinds) == marked
    assert not {span[0] for (_, span), _ in places} & {4, 7, 12}


def test_a_tight_loop_that_holds_no_reading_is_soon_left_alone(command, tmp_path):
    text = """
        import sys, time
        def spin(a, b):
            for _ in range(50_000):
                a - b
        start, calls = time.time(), []
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
        spin(*((start, start) if sys.argv[1:] else (2.0, 1.0)))
        sys.setprofile(None)
        print(len(calls))
        time.time() - start
    """
    document = command("audit", "--json", write_script(tmp_path, text)).document
    assert 100 < int(document["output"]) < 50_000 and pairs(document) == [(5, 10, 1)]


def test_a_clock_that_ticks_coarsely_is_not_called_sound(command, tmp_path):
    as_on_windows = """
        import time, types
        fine, about, TICK = time.time, time.get_clock_info, 1 / 64
        time.time = lambda: fine() // TICK * TICK
        coarse = types.SimpleNamespace(resolution=TICK)
        time.get_clock_info = lambda name: coarse if name == "time" else about(name)
    """
    (tmp_path / "site").mkdir()
    write_script(tmp_path / "site", as_on_windows, "sitecustomize.py")
    text = """
        import time
        for _ in range(40):
            start = time.time()
            time.sleep(0.002)
            time.time() - start
        start = time.time()
        time.sleep(0.4)
        time.time() - start
    """
    script, saved = write_script(tmp_path, text), tmp_path / "saved.latency"
    variables = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = command("audit", "--json", "--save", saved, script, env=variables)
    coarse, long = done.document["timers"]
    assert (coarse["verdict"], coarse["reads_ms"], long["verdict"]) == ("too-low", 0, "sound")
    assert 2 <= coarse["true_ms"] < 15 and done.document["diff"] == ""
    said = " ".join(command("report", saved).stdout.split())
    assert len(re.findall(r"steps of up to 15.6 ms.*?perf_counter", said)) == 1
    assert "GPU at the stop" not in said


def test_datetimes_timeit_and_deferred_work_are_python_s_own(both_ways):
    document = both_ways("""
        import asyncio, datetime, inspect, pickle, timeit, traceback
        start = datetime.datetime.now()
        print(type(start), datetime.datetime.now.__name__, pickle.dumps(start)[:2], timeit.Timer)
        datetime.datetime.utcnow()
        def frames(count):
            try:
                yield from range(count)
                return 1 / count
            finally:
                print("closed", count)
        async def fetch():
            raise KeyError("lost")
        empty, one, many, waiting = frames(0), frames(1), frames(9), fetch()
        a = frames(0)
        b = frames(1)
        c = frames(5)
        d = fetch()
        spent = datetime.datetime.now() - start
        print(type(a), repr(a)[:25], inspect.isgenerator(b), type(d), type(spent))
        for each in c:
            break
        print(next(c), inspect.getgeneratorstate(c))
        del c
        print("deleted")
        for attempt in (
            lambda: [each for each in a],
            lambda: (next(b), next(b)),
            lambda: asyncio.run(d),
            lambda: datetime.datetime.now("UTC"),
            lambda: datetime.datetime.now(datetime.timezone.utc) - start,
            lambda: timeit.timeit("1 / 0", number=3),
            lambda: round(start),
        ):
            try:
                attempt()
            except Exception:
                traceback.print_exc()
        waiting.close()
    """)
    assert "StopIteration: 1.0" in document["output"] and pairs(document) == [(2, 18, 1)]
