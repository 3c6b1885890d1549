"""A script's line as the MODEL of the commands and the window."""

import sqlite3

import pytest
import torch
from line_scripts import HEAD, write_script

import latencygui
from latencygui.cli.arguments import parse, request_of
from latencygui.probes.compare.command import COMMAND
from latencygui.probes.layers.worker.counting import LayerCounter
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.ui.shell.recent import note_recent, recent_entries
from latencygui.worker.runtimes.torch.module_hooks import ModuleHooks

TAKES_ROWS = """
    assert sys.argv[1:] == ["--key", "hunter2", "--json"]
    print("not JSON")
    nn.Sequential(nn.ReLU(inplace=True), net)(torch.ones(3, 4, requires_grad=True) * 2)  # here
    """
ARGUMENTS = ("--", "--key", "hunter2", "--json")


def test_all_after_two_dashes_is_the_scripts():
    for start in ([], ["run"], ["layers"], ["tune"]):
        request = request_of(parse([*start, "a.py:3", "--threads", "2", "--", "-h", "--", "b"]))
        assert request == ModelRequest("a.py:3", script_arguments=("-h", "--", "b"))
    with pytest.raises(Failure, match="The script's own go last, after --"):
        parse(["run", "a.py:3", "--size", "2"])
    with pytest.raises(Failure, match=r"SCRIPT\.py:LINE"):
        latencygui.measure("a.py:Net", script_arguments=["-h"])


def test_each_compared_line_gets_the_arguments_unless_it_has_its_own():
    own = ["--set", "2:arg=--size", "--set", "2:arg=a b", "--set", "3:arg="]
    words = ["compare", "a.py:3", "a.py:3", "b.py:4", "demo:rollout", *own, "--", "-v"]
    sides = COMMAND.options(parse(words)).sides
    assert [side.request.script_arguments for side in sides] == [("-v",), ("--size", "a b"), (), ()]


def test_a_sweep_resizes_the_real_input_and_keeps_no_argument(command, tmp_path):
    model, saved = write_script(tmp_path, TAKES_ROWS), tmp_path / "sweep.latency"
    (tmp_path / "statistics.py").write_text("")  # It must not stand in for Python's.
    done = command("sweep", model, "--over", "batch=1,6", "--json", "--save", saved, *ARGUMENTS)
    assert done.document["model"]["inputs"][0]["shape"] == [3, 4], done.stderr
    assert [point["error"] for point in done.document["points"]] == [None, None]
    with sqlite3.connect(saved) as database:
        stored = "".join(database.iterdump())
    database.close()
    assert "call_in_script" in stored and "hunter2" not in stored + done.stdout


def test_flops_are_counted_in_inference_mode():
    layer = torch.nn.Linear(4, 8)
    counter = LayerCounter(ModuleHooks(layer, ""), phases=())
    with torch.inference_mode(), counter:
        layer(torch.ones(2, 4))
    assert counter.flops.total() == 2 * 2 * 4 * 8 and not counter.uncounted


def test_a_cold_start_runs_the_script_with_its_arguments(command, tmp_path):
    model = write_script(tmp_path, TAKES_ROWS, head=HEAD + "time.sleep(0.2)\n")
    done = command("coldstart", model, "--repeats", "1", "--json", *ARGUMENTS)
    phases = {phase["id"]: phase["ms"] for phase in done.document["phases"]}
    assert phases["import-model"] >= 200 and phases["first-call"] > 0


def test_the_window_follows_the_script_until_a_switch_is_flipped(open_window, tmp_path):
    head = "import sys\nassert 'torch' not in sys.modules and 'numpy' not in sys.modules\n" + HEAD
    model = write_script(tmp_path, "net(x)  # here", head=head)
    driver = open_window()
    driver.window.engine.warm_up()
    driver.window.opener.open_request(ModelRequest(model, folder=str(tmp_path)), {})
    driver.wait_for_calls(3)
    driver.until(driver.page.settings.switches["grad"].isChecked)
    assert "in train mode, with gradients" in driver.page.side.notes.text()
    driver.window.engine.change(grad=False)
    driver.until(
        lambda: "Unlike the script, this has gradients off" in driver.page.side.notes.text()
    )
    assert recent_entries()[0].to_request() == ModelRequest(model, folder=str(tmp_path))
    note_recent(ModelRequest("other.py:3", script_arguments=("hunter2",)))
    assert len(recent_entries()) == 1


@pytest.mark.cuda
def test_a_script_keeps_its_devices_and_switches(command, tmp_path):
    body = """
        class Packs(nn.Linear):
            def forward(self, x, lengths):
                assert lengths.is_cpu and torch.backends.cudnn.benchmark
                assert super().forward(x).dtype == torch.float16
        torch.backends.cudnn.benchmark = True
        with torch.autocast("cuda"):
            Packs(4, 4).cuda()(x.cuda(), torch.ones(2))  # here
        """
    done = command("run", write_script(tmp_path, body), "--iterations", "5", "--json")
    settings = done.document["runs"][0]["settings"]
    assert not done.returncode and settings["device"] == "cuda:0" and settings["cudnn_benchmark"]
    done = command("run", write_script(tmp_path, "net(x)  # here"), "--iterations", "5", "--json")
    assert done.document["runs"][0]["settings"]["device"] == "cpu"
