"""Recordings of scripts, compared line by line."""

import random

import numpy as np
import pytest
from made_runs import GPU, make_run
from made_script_runs import CPU, parents_of, record, script_run
from window_driver import read_csv

from latencygui.__main__ import main
from latencygui.probes.compare import present
from latencygui.probes.compare.plan_side import of_one_kind, plan_side
from latencygui.probes.compare.scripts.changes import line_changes
from latencygui.probes.compare.scripts.result import Line
from latencygui.probes.compare.scripts.wording import line_sentence
from latencygui.probes.compare.worker.verdict import conclude
from latencygui.probes.watch.result import Loop
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.samples import INSPECTED
from latencygui.records.settings import Settings

BEFORE = """
import time
def prep():
    time.sleep(0.002)
for i in range(30):
    prep()
    time.sleep(0.001)
"""
AFTER = """
import time

def prep():
    time.sleep( 0.002 )  # as before

def step():
    time.sleep(0.001)

def main():
    for i in range(81):
        prep()
        if i % 8 == 5 and "<b>":
            time.sleep(0.15)
        step()
main()
"""
PLAIN = {"x = read()": 2, "y = model(x)": 6, "show(y)": 2}


def planned(*sides):
    sides = [each if isinstance(each, tuple) else (each,) for each in sides]
    return of_one_kind(
        [
            plan_side(number, ModelRequest(str(source)), Settings(), changes)
            for number, (source, *changes) in enumerate(sides, 1)
        ]
    )


def compared(*sides):
    return conclude([side.recorded for side in planned(*sides)], False, ())


@pytest.fixture
def compare(tmp_path):
    def run(before, after, **options):
        data = compared(
            record(tmp_path / "a.latency", before), record(tmp_path / "b.latency", after, **options)
        )
        return data, data.comparisons[0], line_sentence(*data.sides, data.comparisons[0])

    return run


def test_an_edited_script_fails_the_gate_at_the_line_of_a_rare_stall(command, tmp_path):
    saved = []
    for name, text in (("old/cam.py", BEFORE), ("new/camera.py", AFTER)):
        (script := tmp_path / name).parent.mkdir()
        script.write_text(text)
        saved.append(script.with_suffix(".latency"))
        watched = command("watch", "--json", "--save", saved[-1], script).document
    table, page, kept = (tmp_path / name for name in ("a.csv", "a.html", "kept.latency"))
    outputs = ("--json", "--csv", table, "--html", page, "--save", kept)
    done = command("compare", *saved, saved[0], "--fail-slower", 50, *outputs)
    assert done.returncode == 1, done.stderr
    slower, twin = done.document["comparisons"]
    assert done.document["sides"][1]["latency_ms"] == watched["pass_ms"]
    assert (slower["verdict"], twin["ratio"], twin["accounting_line"]) == ("slower", 1, None)
    assert slower["lines"][slower["accounting_line"]]["line"] == 14
    pairs = {(each["first_line"], each["line"]): each["edit"] for each in slower["lines"]}
    assert [pairs[pair] for pair in ((5, 11), (4, 5), (7, 8))] == ["edited", "same", "moved"]
    assert "camera.py:14 (`time.sleep(" in done.stderr
    rows = [row for row in read_csv(table) if row["verdict"] == "slower" and row["kind"] == "line"]
    assert (rows[0]["line"], rows[0]["edit"]) == ("14", "only-this")
    assert "&lt;b&gt;" in page.read_text() and '"<b>"' not in page.read_text()
    reopened = command("report", kept).stdout
    assert "camera.py:14 (`time.sleep(" in reopened and "Pass, mean" in reopened


def test_the_tab_shows_each_sides_lines(open_window, tmp_path):
    outlines = (PLAIN, PLAIN | {"y = model(x)": 16}, {"x = read()": 2, "y = model(x)": 6})
    paths = [record(tmp_path / f"{n}.latency", each) for n, each in enumerate(outlines)]
    user = open_window()
    tab = user.window.tabs.show_tab("compare")
    tab.sides.add_side()
    for side, path in zip((tab.sides.typed_side, *tab.sides.rows), paths, strict=True):
        side.model.setText(str(path))
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")

    def cells(row):
        return [tab.lines.table.topLevelItem(row).text(column) for column in range(2, 6)]

    assert tab.lines.isVisible() and "1.py:3 (`y = model(x)`) accounts" in tab.lines.sentence.text()
    assert cells(1) == ["+10.0 ms", "1.py:3", "", "y = model(x)"]
    tab.lines.against.setCurrentIndex(1)
    assert cells(2) == ["−2.00 ms", "0.py:4", "gone", "show(y)"]
    tab.grab()  # an error while painting fails the test


@pytest.mark.parametrize(
    ("before", "after", "edits", "sentence"),
    [
        (  # Wrapping lines in a function changes nothing.
            PLAIN,
            {"x = read()": 2, "step(x)": 0.001, ".y = model(x)": 6, ".show(y)": 2},
            "same only-this moved moved",
            "No line changed",
        ),
        (  # Nor does opening work that one line held.
            PLAIN,
            {"x = read()": 2, "y = model(x)": 0.001, ".return net(x)": 6, "show(y)": 2},
            "same same only-this same",
            "No line changed",
        ),
        (  # A tiny line may triple.
            PLAIN | {"n += 1": 0.05},
            PLAIN | {"n += 1": 0.15},
            "same same same same",
            "No line changed",
        ),
        (
            PLAIN,
            {"show(y)": 2, "x = read()": 12, "y = model(x)": 6},
            "moved same same",
            "b.py:3 (`x = read()`) accounts for the change: it goes from 2.00 ms to 12.0 ms",
        ),
        (  # The edited caller is the cause, and not the function that another line calls too.
            {"wait(1)": 0, ".sleep(ms)": 1, "wait(5)": 0, ".sleep(ms) ": 5},
            {"wait(1)": 0, ".sleep(ms)": 1, "wait(15)": 0, ".sleep(ms) ": 15},
            "same same edited same",
            "b.py:4 (`wait(15)`, was `wait(5)`) accounts for the change",
        ),
        (
            {"prep(x)": 0, ".a = crop(x)": 1, ".b = resize(a)": 1},
            {"prep(x)": 0, ".a = crop(x)": 1, ".b = resize(a)  # slow": 9},
            "same same same",
            "b.py:4 (`b = resize(a)`, under b.py:2) accounts",
        ),
        (  # A second copy of a line takes no other's partner.
            {"a()": 1, "b()": 1, "sync()": 3},
            {"a()": 1, "sync()": 9, "b()": 1, "sync() ": 3},
            "same only-this same same",
            "b.py:3 (`sync()`, new in the pass) accounts for the change: it adds 9.00 ms",
        ),
        (
            PLAIN,
            {"x = read()": 2, "out = other.run()": 1, "show(y)": 2},
            "same edited same",
            "b.py:3 (`out = other.run()`, was `y = model(x)`) accounts",
        ),
        (
            PLAIN,
            {"x = read()": 2, "show(y)": 2},
            "same only-first same",
            "a.py:3 (`y = model(x)`, gone from the pass) accounts for the change: it saves 6.00 ms",
        ),
        (
            PLAIN,
            PLAIN | {"x = read()": 6, "y = model(x)": 2.1},
            "same same same",
            "b.py:2 (`x = read()`) goes from 2.00 ms to 6.00 ms, though the pass changes by +0.1",
        ),
        (PLAIN, {k: 2 * ms for k, ms in PLAIN.items()}, "same same same", "for 60% of the change"),
        (
            {f"f{n}()": 1 for n in range(60)},
            {f"f{n}()": 2 for n in range(60)},
            " ".join(["same"] * 60),
            "spread over many",
        ),
    ],
)
def test_lines_find_their_partners_and_one_is_named(compare, before, after, edits, sentence):
    _, found, said = compare(before, after)
    assert [each.edit for each in found.lines] == edits.split()
    assert sentence in said
    if "No line" in sentence:
        assert {each.verdict for each in found.lines} == {"inconclusive"}


def test_every_statement_has_one_row_and_the_top_rows_sum_to_both_passes():
    chance = random.Random(0)

    def lines():
        depth, outline = -1, []
        for _ in range(chance.randint(1, 25)):
            outline.append("." * (depth := chance.randint(0, depth + 1)))
        texts = ("a(x)", "a(y)", "b(x, y)", "b(x, z)", "c", "d = e")
        return [
            Line("f", n, chance.choice(texts), "", "statement", parent, 1, chance.random(), 0)
            for n, parent in enumerate(parents_of(outline), 1)
        ]

    for _ in range(300):
        first, other = lines(), lines()
        rows = line_changes(first, other, (0.1, 0.1))
        for side, number, ms in ((first, "first_line", "first_ms"), (other, "line", "this_ms")):
            numbers = sorted(filter(None, (getattr(row, number) for row in rows)))
            assert numbers == [each.line for each in side]
            total = sum(getattr(row, ms) for row in rows if row.parent is None)
            assert total == pytest.approx(sum(each.own_ms for each in side))


def test_a_stall_in_one_pass_of_twenty_counts_and_an_inspected_pass_does_not(compare):
    stalling = PLAIN | {"x = read()": [2] * 19 + [202]}
    data, found, said = compare(PLAIN, stalling)
    assert found.ratio == pytest.approx(2) and data.over_budget(50) and "b.py:2" in said
    assert "a minority of passes" in " ".join(present.notes(data))
    data, _, _ = compare({"f()": [1] * 19 + [99]}, {"f()": [9] * 19 + [891]}, threads=2)
    assert "minority" not in (notes := " ".join(present.notes(data))) and "threads" not in notes
    data, found, _ = compare(PLAIN, stalling, flags=np.resize([0] * 19 + [INSPECTED], 201))
    assert (found.ratio, data.sides[1].margin, max(data.sides[1].samples_ms)) == (1, 0, 10)


def test_one_freak_pass_is_no_finding(compare):
    _, found, said = compare(PLAIN, PLAIN | {"show(y)": [2] * 100 + [90_002] + [2] * 100})
    assert (found.verdict, found.accounting_line) == ("inconclusive", None)
    assert "is at b.py:4, but that is within the line's noise" in said


def test_one_pass_has_a_wide_interval(compare):
    data, found, _ = compare(PLAIN, PLAIN | {"y = model(x)": 7.5}, passes=1)
    assert (found.ratio, found.verdict, found.accounting_line) == (1.15, "inconclusive", None)
    assert found.high > 1.5 and "only one pass" in " ".join(present.notes(data))


def test_the_run_without_toggles_is_taken_even_if_its_spans_were_thinned(tmp_path):
    usual = {"x = read()": [2] * 19 + [202], "f(x)": 0, ".y = model(x)": 6, "log(y)": 1}
    synchronized = {"x = read()": 5, "f(x)": 0, ".y = model(x)": 50}
    gpu = {"device": GPU, "synchronize": False, "cuda_events": True}
    runs = [
        script_run(PLAIN, 1),
        script_run(usual, 2, kept=lambda n: n % 20 == 19 or n % 50 == 0, **gpu),
        script_run(synchronized, 3, **gpu | {"synchronize": True}),
    ]
    path = record(tmp_path / "a.latency", synchronized, runs)
    data = compared(path, (path, "run=3"))
    assert [side.recording.run for side in data.sides] == [2, 3]
    assert [(each.first_ms, each.this_ms) for each in data.comparisons[0].lines] == [
        pytest.approx(pair) for pair in ((12, 5), (6, 50), (6, 50), (1, 0))
    ]
    assert "run 2 of 3" in " ".join(present.notes(data))


def test_a_recording_of_both_kinds_is_the_kind_of_the_other_sides(tmp_path):
    model = make_run({"call_ms": np.full(50, 3.0)}, 2, device=CPU)
    both = record(tmp_path / "both.latency", PLAIN, [script_run(PLAIN), model])
    script = record(tmp_path / "script.latency", PLAIN)
    assert planned(both, script)[0].recorded.latency_ms == 10
    assert planned(both, "a.py:A")[0].recorded.latency_ms == 3
    for sides in ((script, "a.py:A"), ((both, "run=1"), "a.py:A"), ((both, "run=2"), script)):
        with pytest.raises(Failure, match="cannot be set against calls of a model"):
            planned(*sides)
    with pytest.raises(Failure, match=r"no run 7\. Choose 1, 2"):
        planned((both, "run=7"), script)


def test_an_unknown_cost_and_half_a_script_are_refused(tmp_path, compare):
    blind = script_run(PLAIN, 2, device=GPU, synchronize=False, cuda_events=False)
    with pytest.raises(Failure, match="true cost of a pass is unknown"):
        planned(record(tmp_path / "blind.latency", PLAIN, [script_run(PLAIN), blind]))
    whole = Loop("a.py", 1, "script", "a.py", 1, 1.0)
    with pytest.raises(Failure, match="did not run to its end"):
        planned(record(tmp_path / "half.latency", PLAIN, loop=whole, ending="failed", passes=1))
    data, _, _ = compare(PLAIN, PLAIN, ending="failed")
    assert "The script of b.latency failed" in " ".join(present.notes(data))


@pytest.mark.parametrize("header", ["for _ in range(9):", "for batch in loader:"])
def test_different_loops_get_no_verdict_and_no_gate(tmp_path, capsys, header):
    outer = Loop("a.py", 1, "loop", "for _ in range(9):", 9, 1.0)
    inner = Loop("a.py", 5, "loop", header, 99, 1.0)
    first = record(tmp_path / "a.latency", {header: 0, ".step()": 50}, loop=outer, loops=[inner])
    other = record(tmp_path / "b.latency", {"step()": 5}, loop=inner, loops=[outer])
    (found,) = compared(first, other).comparisons
    assert (found.verdict, found.is_other_loop, found.lines) == ("inconclusive", True, ())
    assert main(["compare", str(first), str(other), "--fail-slower", "5"]) == 2
    assert "b.latency again with --loop a.py:1." in capsys.readouterr().err
