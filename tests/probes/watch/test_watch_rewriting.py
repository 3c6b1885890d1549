"""Rewritten code does what the original does, and its marks always add up."""

import ast
import builtins
import gc
import random

import numpy as np
import pytest
from random_programs import Writer

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.inside.hooks import Hooks
from latencygui.probes.watch.worker.inside.marker import Marker
from latencygui.probes.watch.worker.inside.rewriter import HOOKS, Rewriter
from latencygui.probes.watch.worker.inside.site_table import SiteTable
from latencygui.probes.watch.worker.notes import MarkedFile
from latencygui.probes.watch.worker.sources import Sources
from latencygui.probes.watch.worker.tracks import Tracks
from latencygui.protocol.ring import SIZE_BYTES

SEEDS = range(40)


class Log(list):
    """Calls `meddle` at each entry, so that marks go off in the middle of anything."""

    def meddle(self):
        pass

    def append(self, entry):
        super().append(entry)
        self.meddle()


def run_to_end(coroutine):
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        return end.value


def outcome(code, log):
    names = {"log": log, "run": run_to_end, "__name__": "program"}
    exec(code, names)
    entries = list(log)
    plain = {name: each for name, each in names.items() if isinstance(each, int | str)}
    return entries, plain, sorted(set(names) - {HOOKS}), names.get("__annotations__")


@pytest.fixture
def rewritten(tmp_path, monkeypatch):
    def rewrite(text, path):
        ring = tmp_path / "ring"
        ring.unlink(missing_ok=True)
        with ring.open("wb") as file:
            file.truncate(SIZE_BYTES)
        channel, table, rewriter = layout.Channel(ring), SiteTable(), Rewriter(0)
        channel.notes_path.touch()
        code = compile(rewriter.rewrite(ast.parse(text)), path, "exec", dont_inherit=True)
        hooks = Hooks(channel, Marker(channel), table)
        repeatable = table.add(path, rewriter.sites)
        hooks.add_switches(repeatable)
        monkeypatch.setattr(builtins, HOOKS, hooks, raising=False)
        return code, channel, rewriter.sites, repeatable

    return rewrite


def test_the_programs_use_every_kind_of_statement():
    used = {type(node) for seed in SEEDS for node in ast.walk(ast.parse(Writer(seed).program()))}
    assert {each for each in ast.stmt.__subclasses__() if each.__module__.endswith("ast")} <= used


@pytest.mark.filterwarnings("ignore")
def test_rewritten_code_gives_the_same_results_and_exceptions(rewritten, tmp_path):
    tracebacks = 0
    gc.disable()  # It would run the programs' finalizers at different moments.
    try:
        for seed in SEEDS:
            text, path = Writer(seed).program(), tmp_path / f"program{seed}.py"
            path.write_text(text)
            expected = outcome(compile(text, str(path), "exec", dont_inherit=True), Log())
            tracebacks += sum("Traceback" in str(each) for each in expected[0])
            code, channel, sites, repeatable = rewritten(text, str(path))
            log, chance = Log(), random.Random(seed)

            def meddle(channel=channel, repeatable=repeatable, chance=chance, rate=seed % 3 / 4):
                if chance.random() < rate:
                    channel.is_off[chance.choice(repeatable)] = 1

            log.meddle = meddle
            assert outcome(code, log) == expected, f"seed {seed}"
            check_marks(channel, MarkedFile(str(path), text, sites))
    finally:
        gc.enable()
    assert tracebacks > len(SEEDS)


def check_marks(channel, file):
    """The whole script's one pass must hold all the time that was not ours."""
    marks = np.frombuffer(channel.memory, layout.MARK_FIELDS, layout.CAPACITY, layout.MARKS_AT)
    marks = marks[marks["lap"] == 1]
    sources = Sources()
    sources.add(file)
    tracks = Tracks(sources, lambda number: None)
    tracks.follow(marks.tolist())
    (script,) = (each for each in tracks.candidates.values() if each.site.kind == "module")
    operations = marks["code"] % (1 << layout.OPERATION_BITS)
    end = np.flatnonzero(marks["code"] == script.number << layout.OPERATION_BITS | layout.LEAVE)[0]
    gaps = np.diff(marks["host"][: end + 1])[operations[:end] != layout.PAUSE]
    assert (script.passes, script.total_ns) == (1, gaps.sum())
