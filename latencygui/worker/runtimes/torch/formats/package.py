"""Opens an AOTInductor package: a `.pt2` that holds a model compiled to native code."""

import json
import platform
import re
import sys
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten, treespec_loads

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress, run_recipe
from latencygui.worker.runtimes.torch.failures import GET_AGAIN, listed, refusal, reported_as
from latencygui.worker.runtimes.torch.formats.package_source import (
    CheckedLoader,
    PackageInput,
    count_parameters,
    read_inputs,
)
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.scratch import unpacking_in_scratch

_BUILD_AGAIN = "Build it again on this machine, or open the model that it was made from."
_UNCHECKED = "It does not say what it takes, so give the very input that it was built for."
_MEMBER = re.compile(r"(?:[^/]+/)?data/aotinductor/([^/]+)/.+")


def open_package(path: Path, file: BinaryIO, request: ModelRequest, progress: Progress) -> Built:
    with (
        reported_as("unreadable", f"{path.name} is a damaged AOTInductor package", GET_AGAIN),
        zipfile.ZipFile(file) as archive,
    ):
        if damaged := archive.testzip():  # Damaged native code could crash, or give other results.
            raise ValueError(f"the checksum of its {Path(damaged).suffix} file is wrong")
        models = {name: found[1] for name in archive.namelist() if (found := _MEMBER.match(name))}
        choices = tuple(dict.fromkeys(models.values()))
        chosen = _choose(path, choices, request.weights)
        members = [name for name, model in models.items() if model == chosen]
        metadata = json.loads(archive.read(_first(members, "metadata.json")))
        device = str(metadata["AOTI_DEVICE_KEY"])
        texts = (archive.read(name) for name in members if name.endswith(".cpp"))
        source = b"".join(texts).decode(errors="replace")
    _check_machine(path, device, metadata, members)
    if re.search(r"cubin_dir\),\s*false\)", source):
        cure = "Open a function that loads them, as FILE.py:NAME."
        raise refusal(path, "is an AOTInductor package that was built without its weights", cure)
    require_consent(request, path, file, ["the native code of an AOTInductor package"])

    progress("Loading the package")
    code = (
        "from torch._inductor.package import load_package\n"
        f"model = load_package({str(path)!r}, {chosen!r})"
    )
    cure = f"It may come from another version of torch. {_BUILD_AGAIN}"
    with reported_as("unreadable", f"Cannot load the package {path.name}", cure):
        with unpacking_in_scratch():
            model = run_recipe(code)
        layout = treespec_loads(model.loader.get_call_spec()[0])
    built = Built(model, path.stem, code, parameters=count_parameters(source))
    built.steps = Steps(read=code, formats=frozenset(["aotinductor"]))
    built.compiled_for, built.cpu_only = device, device == "cpu"
    if len(choices) > 1:
        built.weights, built.weights_choices = chosen, choices
    inputs = read_inputs(source)
    floating = (each.dtype for each in inputs or () if each.dtype.is_floating_point)
    built.fixed_dtype = next(floating, torch.float32)
    if inputs is None:
        built.notes.append(f"An AOTInductor package. {_UNCHECKED} Nothing can check that.")
        return built
    built.usual_inputs, about = _usual_inputs(inputs, layout, built.fixed_dtype)
    is_open = any(size.least != size.most for each in inputs for size in each.sizes)
    built.input_origin = "from the package" + (", with its open sizes guessed" if is_open else "")
    built.notes.append(f"An AOTInductor package. {about}")
    model.loader = CheckedLoader(model.loader, inputs, device, about)
    return built


def needs_input(name: str) -> Failure:
    return Failure("needs-input", f"{name} is an AOTInductor package. {_UNCHECKED} Use --input.")


def _choose(path: Path, choices: tuple[str, ...], wanted: str | None) -> str:
    chosen = wanted or ("model" if "model" in choices else choices[0])
    if chosen not in choices:
        text = f"{path.name} has no model called {wanted!r}. Choose from {listed(choices, 12)}."
        raise Failure("usage", text)
    return chosen


def _first(members: list[str], ending: str) -> str:
    if found := [name for name in members if name.endswith(ending)]:
        return found[0]
    raise ValueError(f"it has no {ending}")


def _check_machine(path: Path, device: str, metadata: dict[str, Any], members: list[str]) -> None:
    """Refuses native code for other hardware, which would crash or fail obscurely."""

    def refuse(built_for: str, here: str) -> Failure:
        cause = f"is an AOTInductor package built for {built_for}, and this machine has {here}"
        return refusal(path, cause, _BUILD_AGAIN)

    here = f"{sys.platform} on {platform.machine()}"
    system = metadata.get("AOTI_PLATFORM", sys.platform)
    if (built_for := f"{system} on {metadata.get('AOTI_MACHINE', platform.machine())}") != here:
        raise refuse(built_for, here)
    if device not in ("cpu", "cuda", "xpu", "mps") or not getattr(torch, device).is_available():
        raise refuse(device, "no such device")
    if device == "cpu":
        own = torch.backends.cpu.get_cpu_capability()
        needed = next(
            (n for n in ("AVX512", "AVX2") if n in str(metadata.get("AOTI_CPU_ISA"))), own
        )
        if own not in (needed, "AVX512"):
            raise refuse(f"a CPU with {needed}", "none")
    capability = str(metadata.get("AOTI_COMPUTE_CAPABILITY", ""))
    is_for_one_gpu = any(name.endswith(".cubin") for name in members) and capability.isdecimal()
    if device == "cuda" and is_for_one_gpu:
        major, minor = torch.cuda.get_device_capability()
        if int(capability) // 10 != major or int(capability) % 10 > minor:
            raise refuse(f"a GPU of compute capability {int(capability) / 10}", f"{major}.{minor}")


def _usual_inputs(
    inputs: list[PackageInput], layout: Any, floating: torch.dtype
) -> tuple[Arguments, str]:
    """Returns a call, and a sentence on it. An argument that was a constant is compiled in."""
    blank = tree_unflatten([0] * layout.num_leaves, layout)
    names = [str(getattr(keys[-1], "key", "")) for keys, _ in tree_flatten_with_path(blank)[0]]
    places = [each.number - inputs[0].number for each in inputs]
    if len(set(places)) < len(places) or not all(0 <= place < len(names) for place in places):
        places = list(range(len(inputs)))
    leaves, parts = list[Any]([None] * len(names)), []
    for place, each in zip(places, inputs, strict=True):
        leaves[place] = each.usual(names[place], floating)
        parts.append(f"{names[place]} {each}".lstrip())
    return Arguments(*tree_unflatten(leaves, layout)), f"It takes {'; '.join(parts) or 'no input'}."
