"""Watches scripts on a stand-in for a GPU's queue."""

import time

import pytest
from watch_scripts import findings, line, slept, tops_ms, with_queue, write

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.process import ProcessHost
from latencygui.probes.watch.spec import Toggles, WatchOptions
from latencygui.records.samples import INSPECTED
from latencygui.records.script import Script
from latencygui.records.settings import Limits, Settings
from latencygui.storage.recording_file import load_recording

MASK = """
    import time, torch
    model, x = torch.nn.Conv2d(30), torch.Tensor(1)
    for _ in range(PASSES):
        y = model(x)
        time.sleep(0.005)
        torch.drain()
    print(torch.state.synchronizes)
"""


@pytest.fixture
def watch(command, tmp_path):
    def run(text, *options):
        script = write(tmp_path, text.replace("PASSES", "16"))
        saved = tmp_path / "saved.latency"
        done = command(
            "watch", "--json", "--save", saved, *options, script, env=with_queue(tmp_path)
        )
        assert done.returncode == 0 and "missing" not in str(done.document["notes"]), done
        flags = load_recording(saved).runs[0].samples.view()["flags"]
        return done.document | {"printed": done.stderr, "inspected": sum(flags & INSPECTED > 0)}

    return run


def test_the_cost_goes_to_the_line_that_queued_the_work(watch):
    found = watch(MASK)
    model, python, wait = (line(found, text) for text in ("model(x)", "sleep", "drain"))
    assert model["cost_ms"] == pytest.approx(30, rel=0.05) and model["host_ms"] < 3
    assert python["host_ms"] == slept(5) and python["cost_ms"] < 0.5
    assert wait["host_ms"] > 15 and wait["cost_ms"] < 5
    assert tops_ms(found) == pytest.approx(found["pass_ms"]) and model["calls_model"]
    assert findings(found) == [("absorbs-wait", 6)] and found["printed"] == "16\n"


def test_lines_that_call_the_scripts_own_functions_are_still_named(watch):
    text = """
        import time, torch
        model = torch.nn.Conv2d(30)
        def prepare():
            time.sleep(0.03)
            return torch.Tensor(1)
        for _ in range(PASSES):
            y = model(prepare())
            torch.drain()
    """
    found = watch(text)
    assert sorted(findings(found)) == [("absorbs-wait", 8), ("starved", 4)]
    assert "to finish script.py:7" in str(found["findings"])
    after = text.replace("def prepare()", "def draw(y)").replace("0.03", "0.06")
    found = watch(after.replace("model(prepare())", "draw(model(torch.Tensor(1)))"))
    assert "starved" not in dict(findings(found))


def test_a_models_line_stays_one_when_a_function_above_it_loses_its_marks(watch):
    text = """
        import time, torch
        model = torch.nn.Conv2d(2, "cpu")
        def step():
            model(torch.Tensor(1))
        def wrapper():
            CHECKS
            step()
        for turn in range(60):
            wrapper() or time.sleep(0.5 if turn == 15 else 0)  # The worker can catch up.
    """
    found = watch(text.replace("CHECKS", "; ".join(["ok = 1"] * 400)))
    assert [(each["line"], each["calls_model"]) for each in found["statements"]] == [
        (8, False),
        (9, False),
        (4, True),
    ]


def test_a_look_at_an_epoch_does_not_slow_its_steps(watch):
    text = """
        import time, torch
        for epoch in range(4):
            for step in range(30):
                time.sleep(0.005)
    """
    found = watch(text)
    assert found["loop"]["passes"] == 120 and found["inspected"] == 3


def test_a_loop_that_never_waits_keeps_its_marks_and_gets_its_cost(watch):
    found = watch("import torch\ntorch.launch(0)\nfor _ in range(300):\n    torch.launch(2)")
    assert found["loop"]["passes"] == 300 and found["pass_host_ms"] < 0.5
    assert found["pass_ms"] == pytest.approx(2, rel=0.05) and not found["findings"]


def test_the_first_line_on_the_gpu_gets_its_cost_too(watch):
    found = watch("import torch\nout = torch.launch(200)\ntorch.drain()")
    assert line(found, "launch")["cost_ms"] == pytest.approx(210, rel=0.15)


def test_a_stream_that_is_set_behind_our_hook_is_followed(watch):
    text = "import torch\ntorch.launch(0)\ntorch.state.stream = torch.cuda.Stream()\n"
    found = watch(f"{text}for _ in range(PASSES):\n    torch.launch(10)")
    assert found["pass_ms"] == pytest.approx(10, rel=0.05)


def test_without_events_the_cost_is_unknown(watch):
    found = watch(MASK, "--no-events")
    assert found["pass_ms"] is line(found, "model(x)")["cost_ms"] is None
    assert found["runs"][0]["latency_ms"] is None and found["pass_host_ms"] == slept(30)


def test_work_on_a_side_stream_is_counted_where_it_was_queued(watch):
    text = """
        import torch
        side, main = torch.cuda.Stream(), torch.cuda.current_stream()
        aside = lambda: [torch.cuda.set_stream(side), torch.launch(20), torch.cuda.set_stream(main)]
        for _ in range(PASSES):
            torch.launch(5)
            aside()
            torch.cuda.synchronize()
    """
    found = watch(text)
    assert line(found, "aside()")["cost_ms"] == pytest.approx(15, abs=2)
    assert line(found, "synchronize")["cost_ms"] < 5 and not found["findings"]


def test_two_gpus_leave_the_cost_unknown(watch):
    found = watch(MASK.replace("time, torch", "time, torch; torch.cuda.device_count = lambda: 2"))
    assert found["pass_ms"] is None and "several GPUs" in found["notes"][0]


def test_a_capture_meets_no_event(watch):
    text = """
        import time, torch
        def step():
            torch.launch(1)
        torch.launch(1)
        graph, events = torch.cuda.CUDAGraph(), lambda: torch.state.events
        graph.capture_begin()
        before = events()
        for _ in range(20):
            step()
            time.sleep(0.005)
        print(events() - before)
        graph.capture_end()
        for _ in range(PASSES):
            torch.launch(20)
    """
    found = watch(text)
    assert found["printed"] == "0\n" and found["pass_ms"] == pytest.approx(20, rel=0.05)


CAUSES = {
    (
        "starved",
        5,
    ): "for _ in range(16):\n    x = prepare()\n    model(x)\n    torch.cuda.synchronize()",
    ("model-on-cpu", 5): "torch.launch(0); model = torch.nn.Conv2d(9, 'cpu')\n"
    "for _ in range(16): model(torch.Tensor(1))",
    ("new-shapes", 6): "torch.backends.cudnn.benchmark = True\n"
    "for n in range(24):\n    model(torch.Tensor(n % 7))\n    torch.cuda.synchronize()",
    ("new-thread", 5): "def handle():\n    model(torch.Tensor(1))\n    torch.cuda.synchronize()\n"
    "for _ in range(10):\n    (each := threading.Thread(target=handle)).start()\n    each.join()",
}


@pytest.mark.parametrize("expected", CAUSES, ids=str)
def test_each_cause_is_named_at_its_line(watch, expected):
    start = "import threading, time, torch\nmodel = torch.nn.Conv2d(3)\n"
    start += "prepare = lambda: time.sleep(0.02) or torch.Tensor(1)\n"
    found = findings(watch(start + CAUSES[expected]))
    assert found == [expected]


def test_a_quick_model_on_the_cpu_is_not_blamed_for_the_rest_of_its_line(watch):
    text = """
    import time, torch
    torch.launch(0)
    def load():
        time.sleep(0.03)
        return torch.nn.Conv2d(1, "cpu")
    for _ in range(14):
        load()(torch.Tensor(1))
    """
    found = watch(text)
    assert line(found, "load()(")["calls_model"] and "model-on-cpu" not in dict(findings(found))


def test_the_toggles_move_the_time_while_the_script_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", with_queue(tmp_path)["PYTHONPATH"])
    text = "import torch\nwhile True:\n    torch.launch(20)\n    torch.launch(0).cpu()"
    script = Script(str(write(tmp_path, text)), ())
    engine = Engine(ProcessHost, Settings(), Limits())

    def result_of_run(number):
        give_up_at = time.monotonic() + 30
        while time.monotonic() < give_up_at:
            engine.step()
            found = engine.status.probe.data if engine.status.probe else {}
            if found.get("run") == number and found["steady_passes"] >= 4:
                return found
        pytest.fail(f"no run {number}")

    try:
        engine.probe("watch", WatchOptions(script), None)
        plain = result_of_run(1)
        assert line(plain, "launch(20)")["host_ms"] < 3 and set(plain["inert"]) == {
            "cudnn_benchmark"
        }
        engine.adjust_probe(WatchOptions(script, toggles=Toggles(synchronize=True)))
        assert line(result_of_run(2), "launch(20)")["host_ms"] == slept(20)
        engine.adjust_probe(WatchOptions(script, toggles=Toggles(empty_cache=True)))
        assert line(result_of_run(3), "empty_cache")["count"] == 1
        runs = engine.status.recording.runs
        assert [run.conditions.settings.synchronize for run in runs] == [False, True, False]
    finally:
        engine.close()
        engine.serve()
