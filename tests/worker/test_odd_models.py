"""Every way to time a model gives the planted cost of each kind of odd one."""

import asyncio
import itertools
import json
import subprocess
import sys

import odd_models
import pytest
import torch
from conftest import ROOT
from odd_models import COST_MS
from PIL import Image

import latencygui
from latencygui.__main__ import main
from latencygui.storage.recording_file import load_recording
from latencygui.text.loop_code import loop_code

pytestmark = pytest.mark.preloaded("torch")
PROFILES = pytest.mark.preloaded("torch", "torch._dynamo")  # which the profiler imports

UNFINISHED, CHANGED = "returns before its work is done", "changes its input"
# Each kind, with what the result has to say about it.
KINDS = {
    "generator": UNFINISHED,
    "coroutine": UNFINISHED,
    "future": UNFINISHED,
    "writes_to_input": CHANGED,
    "growing_cache": CHANGED,
    "half": "",
    "slow_to_free": "",
    "changes_folder": "",
}
VARIATIONS = {
    **dict.fromkeys(["async_generator", "futures_in_a_dict", "torch_future"], UNFINISHED),
    **dict.fromkeys(
        ["pool_result", "thread", "future_in_an_object", "streams_long_lists"], UNFINISHED
    ),
    **dict.fromkeys(["writes_through_numpy", "reshapes_input"], CHANGED),
    **dict.fromkeys(["cache_in_slots", "cache_as_module", "reads_a_file"], CHANGED),
}
# Each command's options, and where its JSON has the cost.
COMMANDS = {
    "run": ("--iterations 12", lambda found: [found["runs"][0]["latency_ms"]["median"]]),
    "layers": ("--no-first-call", lambda found: [found["latency_ms"]]),
    "sweep": (
        "--over batch=1,2 --seconds 0.01",
        lambda found: [point["latency_ms"] for point in found["points"]],
    ),
    "tune": ("--no-compile --budget 0.01", lambda found: [found["original"]["latency_ms"]]),
}


def source(kind):
    return f"tests/odd_models.py:{kind}"  # relative, so that a change of folder would lose it


def is_planted(ms):
    return COST_MS * 0.97 < ms < COST_MS * 1.45  # a busy machine oversleeps


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=PROFILES if name == "layers" else ()) for name in COMMANDS]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_command_gives_the_planted_cost(name, kind, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    (options, costs), saved = COMMANDS[name], str(tmp_path / "a.latency")
    words = [*options.split(), "--device", "cpu", "--json", "--save", saved]
    assert main([name, source(kind), *words]) == 0
    found = costs(json.loads(capsys.readouterr().out))
    assert all(map(is_planted, found)), found
    assert main(["report", saved]) == 0
    assert KINDS[kind] in " ".join(capsys.readouterr().out.split())


def test_compare_gives_the_planted_costs(command):
    words = ["--device", "cpu", "--no-details", "--seconds", 0.01, "--json"]
    done = command("compare", *map(source, reversed(KINDS)), *words)
    assert done.returncode == 0, done.stderr
    costs = {side["name"]: side["latency_ms"] for side in done.document["sides"]}
    assert len(costs) == len(KINDS) and all(map(is_planted, costs.values())), costs


@pytest.mark.parametrize(
    ("kind", "device"),
    [(kind, "cpu") for kind in KINDS | VARIATIONS]
    + [(kind, "cpu-queue") for kind, said in KINDS.items() if said],
)
def test_measure_gives_the_planted_cost_and_says_why(kind, device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    said = (KINDS | VARIATIONS)[kind]
    model, inputs = getattr(odd_models, kind)()
    (run,) = latencygui.measure(model, inputs, iterations=9, device=device).runs
    assert is_planted(run["latency_ms"]["median"])
    assert said in " ".join(run["notes"])
    assert ("input-changed" in [each["id"] for each in run["findings"]]) == (said == CHANGED)
    if isinstance(inputs, dict):
        assert inputs["cache"].keys == []
    elif torch.is_tensor(inputs):
        assert inputs.tolist() == [[1, 1, 1, 1]]


@pytest.mark.parametrize("events", [True, False])
def test_an_unsynchronized_loop_gets_the_original_input_too(events):
    settings = {"device": "cpu-queue", "sync": False, "events": events, "iterations": 20}
    (run,) = latencygui.measure(*odd_models.writes_to_input(), **settings).runs
    assert is_planted(run["latency_ms"]["median"]) and run["timer_ms"] < 1.5 * COST_MS


def test_each_of_several_shapes_gets_its_original_and_feedback_is_left_alone():
    seen = []

    def model(x):
        seen.append(x.max().item())
        return x.add_(1)

    latencygui.measure(model, torch.ones(1, 3), iterations=11, vary_shapes=3)
    assert seen == [1] * 11
    seen.clear()
    latencygui.measure(model, x := torch.ones(1, 3), iterations=4, feedback=True)
    assert (seen, x.max()) == ([1, 2, 3, 4], 1)


@pytest.mark.parametrize("step", [0, 1])
def test_only_the_written_part_of_a_cache_is_copied_while_that_part_stays(step, monkeypatch):
    rows, sums, copied, copy = itertools.count(5, step), [], [], torch.Tensor.copy_

    def model(cache):
        sums.append(int(cache.sum()))
        cache[next(rows)] = 1

    monkeypatch.setattr(torch.Tensor, "copy_", lambda to, of: copied.append(copy(to, of).numel()))
    latencygui.measure(model, cache := torch.zeros(100, 8), iterations=20)
    assert sums == [0] * 20 and not cache.any() and copied[-1] == (800 if step else 8)


def test_an_image_that_is_shrunk_in_place_is_whole_for_each_call(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    widths = []

    def model(image):
        widths.append(image.width)
        image.thumbnail((8, 8))

    latencygui.measure(model, (Image.open(tmp_path / "a.png"),), iterations=4)
    assert widths == [64] * 4


@pytest.mark.parametrize("kind", ["coroutine", "growing_cache"])
def test_the_shown_code_reads_the_same(kind, tmp_path):
    saved = tmp_path / "a.latency"
    latencygui.measure(*getattr(odd_models, kind)(), iterations=3).save(saved)
    own = f"import odd_models\nmodel, inputs = odd_models.{kind}()\n"
    code = own + loop_code(load_recording(saved).runs[0].conditions, iterations=5)
    folder = odd_models.__file__.removesuffix("odd_models.py")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert is_planted(sorted(float(line.split()[1]) for line in printed.splitlines())[2])


def test_the_first_call_in_a_fresh_process_is_finished_too(command):
    done = command("coldstart", source("future"), "--repeats", 1, "--remedies", "none", "--json")
    assert {each["id"]: each["ms"] for each in done.document["phases"]}["first-call"] > COST_MS


def test_a_second_call_on_a_changed_input_is_withheld(command):
    words = ["--repeats", 1, "--remedies", "none", "--json"]
    found = command("coldstart", source("growing_cache"), *words).document
    assert found["second_call_ms"] is None and found["total_ms"] > COST_MS


@PROFILES
def test_layers_finds_a_model_again_after_it_has_changed_folder(command):
    done = command("layers", source("changes_folder"), "--device", "cpu", "--json")
    assert done.document["first_call"]["total_ms"] > COST_MS


def test_an_output_that_holds_itself_is_finished_as_it_is():
    (cycle := []).append({"parent": cycle})
    assert latencygui.measure(lambda: cycle, (), iterations=3).runs[0]["notes"][1:] == []


def test_what_cannot_be_finished_is_refused():
    with pytest.raises(latencygui.Failure, match="make it end"):
        latencygui.measure(itertools.count, ())

    with pytest.raises(latencygui.Failure, match="is an iterator, which a call uses up"):
        latencygui.measure(sum, (iter([1, 2]),))

    with pytest.raises(latencygui.Failure, match="autocast-bf16 would end when the call returns"):
        latencygui.measure(*odd_models.generator(), speedups="autocast-bf16")

    async def as_in_a_notebook():
        with pytest.raises(latencygui.Failure, match="to_thread"):
            latencygui.measure(*odd_models.coroutine())
        return await asyncio.to_thread(latencygui.measure, *odd_models.coroutine(), iterations=5)

    assert is_planted(asyncio.run(as_in_a_notebook()).runs[0]["latency_ms"]["median"])
