import dataclasses
import os
import shutil
import subprocess
import sys

import pytest

from latencygui.doctor import survey as doctor
from latencygui.doctor.desktop_checks import check_desktop
from latencygui.doctor.facts import Card, DesktopFacts, WorkerFacts
from latencygui.doctor.worker_checks import check_worker, usable_devices

LIBRARIES = ("numpy", "triton", "torchvision", "timm", "transformers", "safetensors")
HEALTHY = WorkerFacts(
    "/my env/bin/python",
    python="3.11.7",
    doing="",
    versions={"torch": "2.11.0+cu128", **dict.fromkeys(LIBRARIES, "1.0")},
    compiler="/usr/bin/g++",
    has_nvidia_card=True,
    nvml_status=0,
    driver="570.86",
    driver_cuda="12.8",
    torch_cuda="12.8",
    architectures=("sm_75", "sm_90", "compute_90"),
    cards=(Card("H100", "9.0"),),
)
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


def having(**versions):
    return {"versions": {k: v for k, v in {**HEALTHY.versions, **versions}.items() if v}}


@pytest.mark.parametrize(
    ("changes", "found", "said", "devices"),
    [
        ({}, None, "", "cuda:0 cpu"),
        ({"driver_cuda": "12.2"}, None, "", "cuda:0 cpu"),
        ({"python": "3.9.18"}, "python-too-old", "3.10", ""),
        (having(torch=""), "no-torch", "--python PATH", ""),
        (having(torch="2.5.1"), "torch-too-old", "--python PATH", ""),
        (having(torch="2.6.0a0+abc"), None, "", "cuda:0 cpu"),
        (having(numpy=""), "no-numpy", "'/my env/bin/python' -m pip install numpy", ""),
        ({"cards": (), "torch_cuda": ""}, "cpu-only-torch", "CUDA 12.8 or older", "cpu"),
        ({"cards": (), "torch_cuda": "", "has_nvidia_card": False}, "no-gpu", "cpu-queue", "cpu"),
        ({"cards": (), "torch_cuda": "13.0"}, "driver-too-old", "570.86 goes up to 12.8", "cpu"),
        ({"cards": (), "driver_cuda": "12.2"}, "cuda-fails", "nvidia-smi", "cpu"),
        ({"cards": (), "nvml_status": 18}, "driver-mismatch", "Restart", "cpu"),
        ({"cards": (), "nvml_status": None}, "no-driver", "--gpus all", "cpu"),
        ({"cards": (), "visible_devices": ""}, "gpu-hidden", "Unset", "cpu"),
        ({"cards": (Card("5090", "12.0", NO_KERNELS),)}, "no-kernels", "a newer CUDA", "cpu"),
        ({"cards": (Card("1080", "6.1", NO_KERNELS),)}, "no-kernels", "an older CUDA", "cpu"),
        ({"cards": (Card("H100", "9.0", "out of memory"),)}, "gpu-fails", "memory", "cpu"),
        ({"compiler": ""}, "no-compiler", "g++", "cuda:0 cpu"),
        ({"has_headers": False}, "no-headers", "python3-dev", "cuda:0 cpu"),
        (having(triton=""), "no-triton", "torch.compile", "cuda:0 cpu"),
        (having(timm=""), "no-timm", "timm torchvision~=0.19 torch==2.11.0+cu128", "cuda:0 cpu"),
        ({**having(timm=""), "torch_in_pip": "2.11.0.post1"}, "no-timm", "post1", "cuda:0 cpu"),
        (
            {**having(torchvision=""), "errors": {"torchvision": "nms does not exist"}},
            "torchvision-broken",
            "nms",
            "cuda:0 cpu",
        ),
    ],
)
def test_each_lack_is_named_alone_with_its_cure(changes, found, said, devices):
    facts = dataclasses.replace(HEALTHY, **changes)
    lacks = [check for check in check_worker(facts) if check.state != "ok"]
    assert [check.id for check in lacks] == ([found] if found else [])
    assert all(said in f"{check.text} {check.cure}" for check in lacks)
    assert usable_devices(facts) == devices.split()


@pytest.mark.parametrize(
    ("installer", "cure"),
    [
        ("apt-get", "apt-get install -y libxcb-cursor0"),
        ("dnf", "dnf install -y xcb-util-cursor"),
        ("pacman", "--needed xcb-util-cursor"),
        ("", "package manager"),
    ],
)
def test_a_missing_library_comes_with_its_package(installer, cure):
    facts = DesktopFacts(
        "linux", "python", {"DISPLAY": ":0"}, (), ("libxcb-cursor.so.0",), installer
    )
    [check] = check_desktop(facts)
    assert check.id == "qt-libraries" and cure in check.cure


def test_another_qt_is_suspected():
    variables = {"DISPLAY": ":0", "LD_LIBRARY_PATH": "/opt/ros/lib"}
    said = "ImportError: libQt6Core.so.6: version `Qt_6.9' not found"
    [check] = check_desktop(DesktopFacts("linux", "python", variables, said=said))
    assert check.id == "qt-clash" and "LD_LIBRARY_PATH" in check.cure
    beside_opencv = DesktopFacts("linux", "python", started="Qt", other_qts=("opencv-python",))
    assert [check.id for check in check_desktop(beside_opencv)] == ["window", "qt-clash"]


def test_the_doctor_outlives_a_torch_and_a_qt_that_crash(command, tmp_path):
    for name in ("torch", "PySide6"):
        (tmp_path / f"{name}.py").write_text("import os; print('{noise'); os.abort()")
    changed = {"PYTHONPATH": str(tmp_path), "LATENCYGUI_HOME": str(tmp_path / "torch.py" / "state")}
    done = command("doctor", "--json", env={**os.environ, **changed})
    problems = {c["id"]: c["text"] for c in done.document["checks"] if c["state"] == "problem"}
    assert list(problems) == ["torch-broken", "qt-fails", "state-unwritable"]
    assert "import torch" in problems["torch-broken"]
    assert (done.returncode, done.document["devices"]) == (0, [])
    assert not done.document["opens_window"]


def test_a_torch_that_hangs_is_given_up(monkeypatch, tmp_path):
    (tmp_path / "numpy.py").write_text("__version__ = '2.0'")
    (tmp_path / "torch.py").write_text("import time; time.sleep(60)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(doctor, "SURVEY_LIMIT_S", 1.0)
    assert doctor.survey(sys.executable).ending == "hung for 1 s"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="builds a library")
def test_the_driver_is_asked_through_its_own_library(monkeypatch, tmp_path):
    source = """
    #include <string.h>
    int nvmlInit_v2(void) { return 0; }
    int nvmlSystemGetDriverVersion(char *text, unsigned n) { strncpy(text, "535.54", n); return 0; }
    int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12020; return 0; }
    int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
    """
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    for name in LIBRARIES:
        (tmp_path / f"{name}.py").write_text("__version__ = '1.0'")
    cpu_only = "__version__ = '2.6.0+cpu'\nclass version: cuda = hip = None"
    (tmp_path / "torch.py").write_text(cpu_only)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    facts = doctor.survey(sys.executable)
    assert (facts.driver, facts.driver_cuda, facts.doing) == ("535.54", "12.2", "")
    assert [c.id for c in check_worker(facts) if c.state == "problem"] == ["cpu-only-torch"]


@pytest.mark.cuda
def test_the_doctor_finds_a_real_gpu_in_order(command):
    document = command("doctor", "--json").document
    print(document["checks"], document["facts"]["worker"])
    assert document["devices"][0] == "cuda:0"
    assert float(document["facts"]["worker"]["driver_cuda"]) >= 11
