"""A mark of `preloaded` that had no effect would show only as a slower suite."""

import psutil
import pytest
from conftest import CAN_PRELOAD

pytestmark = pytest.mark.skipif(not CAN_PRELOAD, reason="every process is fresh here")


@pytest.mark.preloaded("torch")
def test_a_marked_test_s_worker_is_a_fork_that_ends_with_its_window(open_window, tmp_path):
    (tmp_path / "net.py").write_text(
        "import os, time, torch\n"
        f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\n"
        "pair = lambda x: time.sleep(0.01), torch.ones(1)"
    )
    user = open_window(f"{tmp_path / 'net.py'}:pair")
    user.wait_for_calls(1)
    worker = psutil.Process(int((tmp_path / "pid").read_text()))
    assert worker.cmdline()[1].endswith("server.py")
    user.window.close()
    user.until(lambda: not worker.is_running())


@pytest.mark.parametrize("is_fork", [True, pytest.param(False, marks=pytest.mark.preloaded())])
def test_a_command_is_a_fork_unless_its_test_needs_a_fresh_one(command, tmp_path, is_fork):
    (tmp_path / "ask.py").write_text("import psutil\nprint(psutil.Process().parent().cmdline())")
    started_as = command("audit", "--json", tmp_path / "ask.py").document["output"]
    assert ("server.py" in started_as) == is_fork
