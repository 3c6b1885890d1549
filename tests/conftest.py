import builtins
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import psutil
import pytest

from latencygui.probes import PROBES
from latencygui.records import place

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# On a busy machine, OpenMP threads that spin for each other make a model a hundred times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Or each of several hundred processes would compile the package afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
FIRST_ENVIRONMENT = dict(os.environ)

ROOT = Path(__file__).resolve().parent.parent
FORK_SERVER = ROOT / "tests" / "fork_server"
HAS_GPU = bool(shutil.which("nvidia-smi"))
CAN_PRELOAD = sys.platform == "linux" and not HAS_GPU  # CUDA does not survive a fork
OWN_IN_WORKERS = (
    "latencygui.worker.session",
    "latencygui.worker.probing.run_probe",
    "latencygui.probes.compare.worker.comparison_run",
    *(f"latencygui.probes.{kind}.worker" for kind, each in PROBES.items() if not each.runs_script),
)


@pytest.fixture(autouse=True)
def same_environment():
    """A comparison in this process sets the variables that the first one saw."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def measures_here(monkeypatch):
    monkeypatch.setattr(place, "current", place.Place())
    monkeypatch.setattr(place, "_is_here", {})


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LATENCYGUI_HOME", str(home))
    return home


@pytest.fixture(autouse=True)
def imports_as_in_a_worker(request, monkeypatch):
    """PySide6 replaces `__import__`, and torch 2.6's export cannot trace its replacement."""
    if "qtbot" not in request.fixturenames and hasattr(builtins, "__orig_import__"):
        monkeypatch.setattr(builtins, "__import__", builtins.__orig_import__)


def pytest_configure(config):
    """Makes the folder of the fork servers, which xdist's workers share."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()  # pytest's is too long for a socket's address
        config.add_cleanup(folder.cleanup)
        os.environ.update(FORK_FOLDER=folder.name, FORK_OWNER=str(os.getpid()))


def fork_server(*modules, python=(sys.executable,)):
    """Returns the address of a server that has imported them."""
    import fcntl

    address = Path(os.environ["FORK_FOLDER"], f"{zlib.crc32(repr((python, modules)).encode()):x}")
    with address.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not address.exists():
            words = [*python, FORK_SERVER / "server.py", address, os.environ["FORK_OWNER"]]
            options = {"input": b"", "stdout": subprocess.DEVNULL, "env": FIRST_ENVIRONMENT}
            subprocess.run([*words, *modules], check=True, **options)
    return str(address)


def python_that_has(*modules):
    """Returns the words for a Python that has imported them, where a fork is possible."""
    caller = [FORK_SERVER / "fork_caller.py", fork_server(*modules)] if CAN_PRELOAD else []
    return [sys.executable, *caller]


@pytest.fixture(autouse=True)
def preloaded_workers(request, monkeypatch):
    """Spares the workers of a test marked `preloaded("torch", ...)` those imports.

    A test of how a worker starts, ends, imports or uses memory needs a fresh one: leave it
    unmarked, or undo its file's mark with `preloaded()`.
    """
    marker = request.node.get_closest_marker("preloaded")
    if marker and marker.args and CAN_PRELOAD:
        monkeypatch.setenv("PYTHONPATH", str(FORK_SERVER), prepend=os.pathsep)
        script_probes = [kind for kind, probe in PROBES.items() if probe.runs_script]
        words = [fork_server(*marker.args, *OWN_IN_WORKERS), *script_probes]
        monkeypatch.setenv("FORK_SERVER", os.pathsep.join(words))


def pytest_collection_finish():
    """Torch and its kin are imported by now, and each collection would take half a second."""
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Most tests wait for a worker, so two can overlap. Those on a GPU must have it alone."""
    return 0 if HAS_GPU else 2


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Frees closed windows as `explore` does. Qt can crash if a later test's thread does that."""
    modules = len(sys.modules)
    result = yield
    has_imported_much = len(sys.modules) > modules + 100
    if has_imported_much or "qapp" in item.fixturenames:
        gc.collect()
    if has_imported_much:
        gc.freeze()  # Later collections would look through all of it.
    return result


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def small():
    """`small("sleeper(5)")` is the MODEL for that entry of small_models.py."""
    return lambda name: f"{ROOT / 'tests' / 'small_models.py'}:{name}"


@pytest.fixture
def command(request):
    """Runs the real command; with --json, `.document` is what it printed.

    Unless the test is marked `preloaded()`, it is forked from a process that has made only the
    imports that every command begins with.
    """
    marker = request.node.get_closest_marker("preloaded")
    is_fresh = marker and not marker.args
    python = [sys.executable] if is_fresh else python_that_has("latencygui.__main__")

    def run(*words, **options):
        words = [*python, "-m", "latencygui", *map(str, words)]
        done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, **options)
        if "--json" in words:
            done.document = json.loads(done.stdout, parse_constant=pytest.fail)
        return done

    return run


@pytest.fixture
def open_window(qtbot):
    """Opens the real window on a real worker, and fails if closing it leaves a process."""
    from PySide6.QtCore import QCoreApplication, QEvent, Qt
    from window_driver import Driver

    from latencygui.engine.hosts.process import ProcessHost
    from latencygui.records.model import ModelRequest
    from latencygui.records.settings import Limits, Settings
    from latencygui.ui.shell.application import create_window

    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    before, windows = set(psutil.Process().children()), []

    def open_(model=None, hosts=ProcessHost, limits=None, save=None, **settings):
        settings = Settings(**{"device": "cpu", **settings})
        windows.append(
            create_window(hosts, settings, limits or Limits(), save, hosts is not ProcessHost)
        )
        windows[-1].resize(1280, 720)
        windows[-1].show()
        if model:
            windows[-1].opener.open_request(ModelRequest(str(model)), {})
        return Driver(qtbot, windows[-1])

    yield open_
    for window in windows:
        window.close()
        window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert set(psutil.Process().children()) <= before
