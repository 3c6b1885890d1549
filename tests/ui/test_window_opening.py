"""Trust, the user's own network, choices and reloading, through the window."""

import math

import pytest
import torch
from checkpoint_samples import OWN_SOURCE, SAMPLES, own_network, saved, vision

from latencygui.api import thread_hosts
from latencygui.engine.hosts.process import ProcessHost
from latencygui.ui.dialogs.architecture import ArchitectureDialog
from latencygui.ui.threads import start_qthread

pytestmark = pytest.mark.preloaded("torch", "torchvision")


def test_a_program_runs_only_once_trusted_and_consent_is_remembered(open_window, tmp_path):
    path = SAMPLES["torchscript_traced"](tmp_path).path
    user = open_window()
    user.open_through_dialog(path)
    assert user.wait_for_failure().id == "needs-trust"
    assert "TorchScript" in user.window.banner.message.text() and not user.status.reports
    user.click(user.window.banner.remedies[0])
    user.until(lambda: not user.window.banner.isVisible())
    user.wait_for_calls(3)
    assert user.next_run(lambda: user.open_through_dialog(path)).conditions.cold


def test_own_network_is_chosen_corrected_remembered_and_reloaded(open_window, command, tmp_path):
    path, _ = own_network(tmp_path, whole=False, classes=21)
    user = open_window(path)
    banner = user.window.banner
    first = user.wait_for_failure()
    assert first.id == "needs-architecture"
    assert "belong to under “Choose its code”, or open SCRIPT.py:LINE" in banner.message.text()
    user.click(banner.remedies[0])
    dialog = user.dialog(ArchitectureDialog)
    user.click(dialog.browse)
    user.choose_file(tmp_path / "segmenter.py")
    assert dialog.classes.currentItem().text() == "Segmenter(classes=2, stride=1)"
    user.click(dialog.load)
    user.until(lambda: banner.failure not in (None, first))
    assert "decode.weight" in banner.message.text()

    user.click(banner.remedies[0])
    dialog = user.dialog(ArchitectureDialog)
    dialog.arguments.setText("classes=21")
    user.click(dialog.load)
    user.until(lambda: not banner.isVisible())
    assert user.wait_for_calls(3).conditions.model.parameters == 217
    assert command("run", path, "--device", "cpu", "--iterations", 2).returncode == 0

    slowed = OWN_SOURCE.replace(
        "        return", "        __import__('time').sleep(0.1)\n        return"
    )
    (tmp_path / "segmenter.py").write_text(slowed)
    path.write_bytes(path.read_bytes())
    assert user.next_run(user.window.commands["reload"].trigger).timer_ms >= 100
    assert user.labels() == ["loaded", "loaded again"]


def test_trust_code_and_arguments_are_answered_in_one_worker(open_window, tmp_path):
    runs = tmp_path / "runs"
    (tmp_path / "net.py").write_text(f"open({str(runs)!r}, 'a').write('x')\n{OWN_SOURCE}")
    weights = own_network(tmp_path, whole=False, classes=21)[1].state_dict()
    config = {"stride": 2, "img_size": 24, "title": "<b>", "lr": 0.1}
    path = saved(tmp_path, {"model": weights, "config": config, "rounding": math.floor})
    workers = []
    user = open_window(path, lambda deliver: workers.append(ProcessHost(deliver)) or workers[-1])
    banner = user.window.banner
    for asked in ("needs-trust", "needs-architecture", "needs-architecture"):
        user.until(lambda: banner.failure is user.status.failure is not None)
        failure = banner.failure
        assert failure.id == asked
        user.click(banner.remedies[0])
        if asked == "needs-architecture":
            dialog = user.dialog(ArchitectureDialog)
            assert dialog.stored.text() == "The checkpoint says stride=2, img_size=24, title='<b>'."
            if runs.exists():
                assert dialog.arguments.text() == "stride=2"
                dialog.arguments.setText("classes=21, stride=2")
            else:
                dialog.set_file(tmp_path / "net.py")
            user.click(dialog.load)
        user.until(lambda earlier=failure: banner.failure is not earlier)
    conditions = user.wait_for_calls(3).conditions
    assert conditions.workload.input_specs == ("1x3x24x24",) and conditions.cold
    assert (len(workers), runs.read_text()) == (1, "x")


def test_a_py_file_is_listed_before_it_runs(open_window, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "net.py").write_text(f"open({str(marker)!r}, 'w').close()\n{OWN_SOURCE}")
    user = open_window()
    user.open_through_dialog(tmp_path / "net.py")
    dialog = user.dialog(ArchitectureDialog)
    assert dialog.classes.count() == 1 and not marker.exists()
    user.click(dialog.load)
    assert user.wait_for_calls(3).conditions.model.name == "Segmenter" and marker.exists()
    assert "input: " in user.page.side.notes.text()


def test_other_weights_and_architectures_can_be_chosen(open_window, tmp_path):
    import torchvision

    weights = torchvision.models.resnet18().state_dict()
    average = {key: value.clone() for key, value in weights.items()}
    torch.save({"model": weights, "ema": average}, tmp_path / "last.pt")
    user = open_window(tmp_path / "last.pt", inputs=("1x3x32x32",))
    bar = user.page.model_bar
    assert user.wait_for_calls(2).conditions.model.weights == "model"
    assert bar.weights.isVisible() and bar.architecture.isVisible()
    assert user.next_run(lambda: user.pick(bar.weights, "ema")).conditions.model.weights == "ema"
    other = bar.architecture.itemData(1)
    model = user.next_run(lambda: user.pick(bar.architecture, other)).conditions.model
    assert (model.architecture, model.weights) == (other, "ema")


@pytest.mark.timeout(60)
def test_a_load_shows_its_stage_and_can_be_cancelled(open_window, tmp_path):
    (tmp_path / "slow.py").write_text("import time\ntime.sleep(600)\n")
    user = open_window(f"{tmp_path / 'slow.py'}:Net")
    line = user.window.status_line
    user.until(lambda: user.status.phase == "loading" and "slow.py" in user.status.stage)
    assert user.status.stage in line.text.text()
    user.click(line.cancel)
    user.until(lambda: user.status.phase == "idle")
    assert user.window.start_page.isVisible() and not user.window.banner.isVisible()


def test_weights_that_fit_two_networks_get_a_run_each(open_window, tmp_path, monkeypatch):
    monkeypatch.setattr("latencygui.engine.each_fit.LONGEST_LIVE_S", 0.3)
    path = saved(tmp_path, dict(vision("resnet18").state_dict()))
    user = open_window(f'"{path}"', thread_hosts(start_qthread), inputs=("1x3x32x32",))
    names = ["resnet18", "resnetblur18", "resnet18"]
    user.until(lambda: [report.summary.name for report in user.status.reports] == names)
    assert all(report.summary.latency for report in user.status.reports[:2])
    user.until(lambda: "does not say which" in user.page.side.notes.text())
    box = user.page.model_bar.architecture
    chosen = user.next_run(lambda: user.pick(box, "timm:resnetblur18")).conditions.model
    assert (chosen.name, chosen.fits) == ("resnetblur18", ())
