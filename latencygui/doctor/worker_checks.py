"""Judges whether an interpreter can measure, and on what."""

import re

from latencygui.doctor.facts import Card, Check, WorkerFacts
from latencygui.doctor.requirements import (
    CHOOSE_BUILD,
    GET_COMPILER,
    OLDEST_PYTHON,
    OTHER_ENVIRONMENT,
    check_torch,
    how_to_install,
    release,
)
from latencygui.text.wording import pip_install

NVML_VERSION_MISMATCH = 18
OPTIONAL = {
    "torchvision": "torchvision's models and checkpoints",
    "timm": "timm's models and checkpoints",
    "transformers": "Hugging Face models",
    "safetensors": "Cold start's safetensors remedy",
}


def check_worker(facts: WorkerFacts) -> list[Check]:
    essentials = check_essentials(facts)
    if "torch" not in facts.versions:
        return essentials
    if facts.doing and not facts.doing.startswith("import"):
        text = f"Python {facts.ending} when it tried to {facts.doing}."
        return [*essentials, Check("gpu-crashes", "problem", text, "Reinstall the GPU's driver.")]
    return [*essentials, *_check_devices(facts), _check_compiler(facts), *_check_optional(facts)]


def check_essentials(facts: WorkerFacts) -> list[Check]:
    """Checks Python, numpy and torch, without which nothing can be measured."""
    where = facts.interpreter
    other = "Use another environment, with Python 3.10 or later."
    if facts.link_fault:
        return [Check("no-link", "problem", facts.link_fault)]
    if not facts.python:
        return [Check("not-python", "problem", f"{where} {facts.ending}.", other)]
    if release(facts.python) < OLDEST_PYTHON:
        return [Check("python-too-old", "problem", f"{where} is Python {facts.python}.", other)]
    through = f", through {facts.via}" if facts.via else ""
    checks = [Check("python", "ok", f"Python {facts.python}, {where}{through}")]
    for name in ("numpy", "torch"):
        version = facts.versions.get(name, "")
        if broken := _import_fault(facts, name):
            cure = f"Run: {pip_install(where, '--force-reinstall numpy')}"
            if name == "torch":  # pip would put its own build in place of a vendor's.
                cure = f"Reinstall this build from where you got it. {OTHER_ENVIRONMENT}"
            checks.append(Check(f"{name}-broken", "problem", broken, cure))
            if facts.doing:
                break
        elif name == "torch":
            checks.append(check_torch(where, version))
        elif not version:
            cure = f"Use an environment that has it, or run: {pip_install(where, name)}"
            checks.append(Check(f"no-{name}", "problem", f"{where} has no {name}.", cure))
        else:
            checks.append(Check(name, "ok", f"{name} {version}"))
    return checks


def usable_devices(facts: WorkerFacts) -> list[str]:
    if any(check.state == "problem" for check in check_essentials(facts)):
        return []
    cards = [f"cuda:{index}" for index, card in enumerate(facts.cards) if not card.error]
    return [*cards, *facts.other_devices, "cpu"]


def _import_fault(facts: WorkerFacts, name: str) -> str:
    if facts.doing == f"import {name}":
        return f"Python {facts.ending} when it tried to import {name}."
    error = facts.errors.get(name)
    return f"{name} is there, but importing it fails ({error})." if error else ""


def _check_devices(facts: WorkerFacts) -> list[Check]:
    checks = [_check_card(facts, index, card) for index, card in enumerate(facts.cards)]
    checks += [
        Check(name, "ok", f"{name}, on which latencygui is untried") for name in facts.other_devices
    ]
    if facts.nvml_status == NVML_VERSION_MISMATCH:
        text = "The NVIDIA driver that is loaded and its libraries are of different versions."
        cure = "Restart the machine, as is due after an update. If it stays, reinstall the driver."
        return [*checks, Check("driver-mismatch", "problem", text, cure)]
    if facts.has_nvidia_card and not facts.cards:
        return [*checks, _explain_unused_card(facts)]
    text = "torch finds no GPU. The CPU can be measured, and cpu-queue emulates a GPU's queue."
    return checks or [Check("no-gpu", "note", text)]


def _explain_unused_card(facts: WorkerFacts) -> Check:
    torch, limit = f"torch {facts.versions['torch']}", facts.driver_cuda
    build = f"a torch built for CUDA {limit} or older" if limit else "a torch built for CUDA"
    if not facts.torch_cuda:
        text = f"This machine has an NVIDIA GPU, but {torch} was built without CUDA."
        driver = "" if facts.driver else ", and NVIDIA's driver if nvidia-smi does not run"
        return Check("cpu-only-torch", "problem", text, f"Install {build}{driver}; {CHOOSE_BUILD}")
    if facts.visible_devices in ("", "-1"):
        text = f"CUDA_VISIBLE_DEVICES={facts.visible_devices} hides every GPU from torch."
        return Check("gpu-hidden", "problem", text, "Unset it.")
    if facts.nvml_status != 0:
        text = f"This machine has an NVIDIA GPU, but no driver answers ({facts.cuda_error})."
        cure = (
            "Install NVIDIA's driver and restart. Give a container the GPU: docker run --gpus all"
        )
        return Check("no-driver", "problem", text, cure)
    # A driver runs every CUDA of its own major version, so a lower minor one proves nothing.
    is_older = limit and release(limit)[0] < release(facts.torch_cuda)[0]
    if is_older or "too old" in facts.cuda_error:
        text = (
            f"{torch} needs CUDA {facts.torch_cuda}, and driver {facts.driver} goes up to {limit}."
        )
        cure = f"Update the driver, or install {build}; {CHOOSE_BUILD}"
        return Check("driver-too-old", "problem", text, cure)
    cure = "See whether nvidia-smi runs, and restart the machine."
    if facts.visible_devices is not None:
        cure = f"Check CUDA_VISIBLE_DEVICES, which is {facts.visible_devices}. {cure}"
    return Check("cuda-fails", "problem", f"{torch} cannot start CUDA ({facts.cuda_error}).", cure)


def _check_card(facts: WorkerFacts, index: int, card: Card) -> Check:
    name = f"cuda:{index} ({card.name})"
    if not card.error:
        cuda = f", CUDA {facts.torch_cuda}" if facts.torch_cuda else ""
        driver = f", driver {facts.driver}" if facts.driver else ""
        return Check("gpu", "ok", name + cuda + driver)
    if "no kernel image" not in card.error:
        cure = "See in nvidia-smi whether another program holds the card or its memory."
        return Check("gpu-fails", "problem", f"{name} cannot run a kernel ({card.error}).", cure)
    own = int(card.capability.replace(".", ""))
    built = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(facts.architectures))]
    text = (
        f"torch {facts.versions['torch']} has no kernels for {name}, which is sm_{own}. "
        f"It has them for {', '.join(facts.architectures)}."
    )
    age = "an older" if own < min(built, default=0) else "a newer"
    cure = f"Install a torch built for {age} CUDA, one that lists sm_{own}; {CHOOSE_BUILD}"
    return Check("no-kernels", "problem", text, cure)


def _check_compiler(facts: WorkerFacts) -> Check:
    lost = "so torch.compile fails, and Tune cannot offer it"
    if not facts.compiler:
        return Check("no-compiler", "note", f"There is no C++ compiler, {lost}.", GET_COMPILER)
    if not facts.has_headers:
        cure = "Install this Python's headers: python3-dev, or python3-devel."
        return Check("no-headers", "note", f"There is no Python.h, {lost}.", cure)
    if facts.cards and "triton" not in facts.versions:
        text = _import_fault(facts, "triton") or "There is no triton."
        cure = "Install the triton that this torch names among its requirements."
        return Check("no-triton", "note", f"{text} torch.compile needs it on a GPU.", cure)
    return Check("compiler", "ok", f"{facts.compiler}, for torch.compile")


def _check_optional(facts: WorkerFacts) -> list[Check]:
    checks = []
    torch = facts.torch_in_pip or facts.versions["torch"]
    for name, purpose in OPTIONAL.items():
        install = how_to_install(facts.interpreter, name, torch)
        if broken := _import_fault(facts, name):
            cure = f"It may be built for another torch. Uninstall it first. {install}"
            checks.append(Check(f"{name}-broken", "problem", broken, cure))
        elif name in facts.versions:
            checks.append(Check(name, "ok", f"{name} {facts.versions[name]}"))
        elif not facts.doing:  # After a crash we do not know.
            checks.append(Check(f"no-{name}", "note", f"No {name}, for {purpose}.", install))
    if facts.doing == "import triton":
        text = _import_fault(facts, "triton")
        checks.append(Check("triton-broken", "problem", text, "Reinstall it."))
    return checks
