"""Measures what a slow or broken link does to a run through --via.

    python benchmarks/via.py [median] [fast] [cuts]

It starts OpenSSH's server on a loopback port, behind a relay that adds 100 ms to each round trip
and passes 1 Mbit/s each way. Run it on a quiet machine.
"""

import argparse
import contextlib
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.linking.environment import bare_environment
from benchmarks.linking.slow_link import SlowLink
from benchmarks.linking.ssh_server import SshServer, ssh_server
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.places import hosts_at
from latencygui.protocol.ring import WRITTEN, Ring, as_samples
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.settings import Limits, Settings
from latencygui.storage.recording_file import load_recording
from latencygui.ui.shell.application import PARK_EVERY_S

ROUND_TRIP_S, BITS_PER_S = 0.1, 1e6
MODELS = """
import os, time, torch
def note():
    with open({pid_file!r}, "w") as file:
        file.write(str(os.getpid()))
def network():
    layers = [torch.nn.Conv2d(32, 32, 3, padding=1) for _ in range(6)]
    return torch.nn.Sequential(*layers), torch.ones(1, 32, 48, 48)
def spinning(microseconds):
    note()
    def model():
        end = time.perf_counter_ns() + microseconds * 1000
        while time.perf_counter_ns() < end:
            pass
    return model, ()
"""


class Bench:
    def __init__(self, folder: Path, server: SshServer) -> None:
        self.folder, self._server = folder, server
        self._python = str(bare_environment(folder / "environment"))
        (folder / "models.py").write_text(MODELS.format(pid_file=str(folder / "pid")))

    def link(self) -> contextlib.closing[SlowLink]:
        return contextlib.closing(SlowLink(self._server.port, ROUND_TRIP_S, BITS_PER_S))

    @property
    def worker(self) -> psutil.Process:
        return psutil.Process(int((self.folder / "pid").read_text()))

    @contextlib.contextmanager
    def engine(
        self, link: SlowLink | None, name: str, limits: Limits, saved: Path | None = None
    ) -> Iterator[Engine]:
        """Opens a model in an engine that is set up as the window's is."""
        hosts = hosts_at(Place(self._server.prefix(link.port) if link else "", self._python))
        settings = Settings(device="cpu", threads=1)
        engine = Engine(hosts, settings, limits, saved, park_every_s=PARK_EVERY_S)
        thread = threading.Thread(target=engine.serve)
        thread.start()
        try:
            engine.open(ModelRequest(f"{self.folder}/models.py:{name}"))
            until(lambda: engine.status.recording.sample_count or engine.status.failure)
            yield engine
        finally:
            engine.close()
            thread.join()


def until(condition: Callable[[], object], limit_s: float = 120) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() - began > limit_s:
            raise TimeoutError
        time.sleep(0.005)
    return time.monotonic() - began


def median(bench: Bench, rounds: int = 40) -> bool:
    """Has a local worker, a second local one as the control, and a linked one take turns."""
    medians: list[list[float]] = [[], [], []]
    with bench.link() as link, contextlib.ExitStack() as stack:
        engines = [
            stack.enter_context(bench.engine(each, "network", Limits(seconds=0.7)))
            for each in (None, None, link)
        ]
        until(lambda: all(engine.status.phase == "idle" for engine in engines))
        for _ in range(rounds):
            for number in random.sample(range(3), 3):
                medians[number].append(_median_of_a_run(engines[number]))
    control, linked = (float(np.median(np.divide(each, medians[0]))) for each in medians[1:])
    print(f"median: {statistics.median(medians[0]):.3f} ms here; over {rounds} rounds,")
    print(f"  through the link {linked - 1:+.2%} (target 2%), the control {control - 1:+.2%}")
    return abs(linked - 1) <= 0.02


def _median_of_a_run(engine: Engine) -> float:
    runs = len(engine.status.reports)
    engine.start()
    until(lambda: len(engine.status.reports) > runs and engine.status.phase == "idle")
    latency = engine.status.reports[-1].summary.latency
    assert latency is not None
    return latency.median


def fast(bench: Bench, flips: int = 20) -> bool:
    """Flips a switch under a 50 µs model, and counts its calls at both ends."""
    waits = []
    with bench.link() as link, bench.engine(link, "spinning(50)", Limits()) as engine:
        runs, before = engine.status.recording.runs, link.bytes_received
        for number in range(flips):
            time.sleep(random.uniform(1, 2))
            engine.change(grad=number % 2 == 0)
            waits.append(until(lambda: len(runs) > number + 1 and len(runs[-1].samples)))  # noqa: B023
        time.sleep(5)
        engine.stop()
        until(lambda: engine.status.phase == "idle")
        made, count = _ring_of(bench.worker).counters[WRITTEN], len(runs[-1].samples)
        total = engine.status.recording.sample_count
        print(f"fast: {count:,} samples of the last run's {made:,} calls arrived, and")
        print(f"  all {total:,} took {(link.bytes_received - before) / total:.1f} bytes each")
    print(f"  a toggle's first sample came after {statistics.median(waits):.2f} s,")
    print(f"  and {max(waits):.2f} s at most (target 0.5)")
    return made == count and max(waits) <= 0.5


def _ring_of(worker: psutil.Process) -> Ring:
    return Ring(bytearray(Path(worker.cmdline()[-1]).read_bytes()))


def cuts(bench: Bench, count: int = 20) -> bool:
    """Cuts or stalls the link at random, and holds the saved samples to the worker's own ring."""
    faults, lives = 0, []
    for number in range(count):
        saved = bench.folder / f"{number}.latency"
        with bench.link() as link, bench.engine(link, "spinning(500)", Limits(), saved) as engine:
            time.sleep(random.uniform(0, 3))
            worker, run = bench.worker, engine.status.recording.runs[0]
            with Path(worker.cmdline()[-1]).open("rb") as ring_file:  # It outlives its name.
                had = len(run.samples)
                (link.flows.clear if number % 4 == 3 else link.cut)()
                lives.append(until(lambda: not worker.is_running(), 60))  # noqa: B023
                until(lambda: engine.status.failure and engine.status.phase == "idle")
                ring = Ring(bytearray(ring_file.read()))
        kept = load_recording(saved).runs[0].samples.view()
        made = as_samples(ring.rows[: len(kept)], 0)
        is_same = len(kept) >= had and np.array_equal(kept["call_ms"], made["call_ms"])
        faults += not is_same
    print(f"cuts: {faults} of {count} lost or doubled a sample; every fourth was a stall")
    print(f"  a worker outlived its link by {max(lives):.1f} s at most (target 30)")
    return not faults and max(lives) < 30


def main() -> int:
    parts = {part.__name__: part for part in (median, fast, cuts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    names = parser.parse_args().parts or parts
    with tempfile.TemporaryDirectory() as folder, ssh_server(Path(folder), {}) as server:
        os.environ["LATENCYGUI_HOME"] = folder
        bench = Bench(Path(folder), server)
        results = [parts[name](bench) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
