"""Opens a checkpoint file: reads it, picks its weights, and gives them an architecture."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.source import parse_arch
from latencygui.worker.runtimes.torch.architectures.evidence import Evidence
from latencygui.worker.runtimes.torch.architectures.fitting import fit_own
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture, find_architecture
from latencygui.worker.runtimes.torch.architectures.recognising import fit_named, recognise
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import listed, needs_architecture
from latencygui.worker.runtimes.torch.formats import programs
from latencygui.worker.runtimes.torch.formats import saved_answers as remembered
from latencygui.worker.runtimes.torch.formats.allowed_names import Placeholder
from latencygui.worker.runtimes.torch.formats.detect_format import opened, sniff
from latencygui.worker.runtimes.torch.formats.shards import read_shards, shards_of
from latencygui.worker.runtimes.torch.formats.unpickling import Content, PickleFile
from latencygui.worker.runtimes.torch.formats.weight_sets import WeightSet, choose, find_weight_sets
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import main_dtype
from latencygui.worker.runtimes.torch.user_code import UserSource, build_user_model, import_file

_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
}


def open_checkpoint(path: Path, request: ModelRequest, progress: Progress) -> Built:
    progress("Reading the file")
    shards = shards_of(path)
    with opened(shards[0]) as file:
        format = sniff(shards[0], file)
        if format == "torchscript":
            return programs.open_torchscript(shards[0], file, request, progress)
        if format == "export":
            return programs.open_export(shards[0], file, request, progress)
        pickled = None if format == "safetensors" else PickleFile(shards[0], file, format, request)
        checkpoint = _Checkpoint(shards, pickled, request, progress)
        if request.arch:
            built = checkpoint.build(request.arch)
            if request.remember:
                remembered.remember_architecture(shards[0], file, built.architecture)
            return built
        return _with_earlier_answers(checkpoint, shards[0], file)


def _with_earlier_answers(checkpoint: _Checkpoint, path: Path, file: BinaryIO) -> Built:
    """The path may hold another model by now, so an earlier answer may no longer fit."""
    by_path = remembered.architecture_at(path)
    first = _attempt(checkpoint, by_path) if by_path else None
    if isinstance(first, Built):
        return first
    try:
        return checkpoint.build(None)
    except Failure as failure:
        if failure.id != "needs-architecture":
            raise
        if first is None and (by_content := remembered.architecture_of(file)):
            first = _attempt(checkpoint, by_content)
        if isinstance(first, Built):
            return first
        if first is not None and first.id == "needs-architecture":  # it says what disagrees
            raise first from None
        raise


def _attempt(checkpoint: _Checkpoint, arch: str) -> Built | Failure:
    try:
        return checkpoint.build(arch)
    except Failure as failure:
        if failure.id in ("model-failed", "needs-trust"):
            raise
        return failure


@dataclasses.dataclass
class _Checkpoint:
    shards: list[Path]
    pickled: PickleFile | None
    request: ModelRequest
    progress: Progress

    def build(self, arch: str | None) -> Built:
        path = self.shards[0]
        architecture = _find_arch(arch) if arch else None
        source, source_code = None, ""
        if isinstance(architecture, UserSource) and self.pickled and self.pickled.names:
            source, source_code = import_file(architecture.path)
        if self.pickled and len(self.shards) == 1:
            content = self.pickled.read(source)
        else:
            content = read_shards(self.shards, self.request)
        sets = find_weight_sets(path, content.value)
        candidates = [choose(sets, self.request.weights)] if self.request.weights else sets
        chosen = candidates[0]

        if chosen.is_module and (architecture is None or _names_its_class(architecture, chosen)):
            if self.pickled and (not content.is_exact or _lacks_values(chosen.value)):
                content = self.pickled.read(source, exactly=True)
                chosen = choose(find_weight_sets(path, content.value), chosen.label)
            built = _whole_module(path, chosen)
            built.architecture = str(architecture or "")
        elif architecture is None:
            self.progress("Recognising the architecture")
            evidence = Evidence(path.name, content.settings or content.value, chosen.modules)
            built = recognise(evidence, *chosen.as_state(), self.request.fit, self.progress)
        else:
            chosen, built = self._first_that_fits(architecture, candidates)
            if chosen.is_module:
                built.notes.append(
                    f"{built.name} was built afresh: it has the saved model's weights, but not "
                    "its other settings."
                )

        built.steps = _steps(built, content, chosen, source_code)
        built.code = source_code + content.code + built.code
        if len(sets) > 1:
            built.weights, built.weights_choices = chosen.label, tuple(each.label for each in sets)
            others = listed([each.label for each in sets if each.label != chosen.label])
            built.notes.append(
                f"Using the weights under {chosen.label!r}; the file also has {others}."
            )
        return built

    def _first_that_fits(
        self, architecture: Architecture | UserSource, sets: list[WeightSet]
    ) -> tuple[WeightSet, Built]:
        own = None
        if isinstance(architecture, UserSource):
            own = build_user_model(architecture, self.progress)
        self.progress("Loading the weights")
        failures = []
        for each in sets:
            try:
                if isinstance(architecture, Architecture):
                    return each, fit_named(architecture, *each.as_state())
                assert own is not None
                return each, fit_own(dataclasses.replace(own), *each.as_state())
            except Failure as failure:
                if failure.id != "needs-architecture":
                    raise
                failures.append(failure)
        raise failures[0]


def _steps(built: Built, content: Content, chosen: WeightSet, source_code: str) -> Steps:
    reading = content.steps
    if built.steps is None:  # a whole module, which reading has built
        imports = source_code + reading.imports
        return dataclasses.replace(reading, imports=imports, read=reading.read + built.code)
    return dataclasses.replace(
        built.steps,
        imports=built.steps.imports + reading.imports,
        read=reading.read,
        apply=_plain_apply(built.model, content, chosen) or built.steps.apply,
        formats=reading.formats,
        unrestricted=reading.unrestricted,
    )


def _plain_apply(model: nn.Module, content: Content, chosen: WeightSet) -> str | None:
    """The one line that people write, where the file's keys need no mending."""
    state, code = chosen.as_state()
    stored = eval(code, {"checkpoint": content.value})  # our own path to the weights
    needs_versions = type(model).__name__ == "MNASNet" and not hasattr(stored, "_metadata")
    if stored.keys() != model.state_dict().keys() or needs_versions:
        return None
    is_double = main_dtype(state.values()) == torch.float64
    return "model.double()\n" * is_double + f"model.load_state_dict({code})\n"


def _find_arch(text: str) -> Architecture | UserSource:
    source = parse_arch(text)
    return UserSource.of(source) if source.kind == "code" else find_architecture(source)


def _unwrapped(chosen: WeightSet) -> tuple[nn.Module, str]:
    """DataParallel would spread the call over GPUs; a compiled module would compile again."""
    model, code = chosen.value, chosen.code
    while inner := _WRAPPERS.get(type(model).__name__):
        model, code = getattr(model, inner), f"{code}.{inner}"
    return model, code


def _names_its_class(architecture: Architecture | UserSource, chosen: WeightSet) -> bool:
    """Then the pickle's own attributes hold, such as strides that no weight would show."""
    if not isinstance(architecture, UserSource) or architecture.named.arguments_code:
        return False
    model = _unwrapped(chosen)[0]
    classes = {type(part).__name__ for part in model.modules()}
    return architecture.named.name in classes and not _stand_ins(model)


def _lacks_values(model: nn.Module) -> bool:
    """Whether it holds something, such as a NumPy array, that only full unpickling restores."""
    return any(not name.startswith("__main__.") for name in _stand_ins(model))


def _stand_ins(model: nn.Module) -> list[str]:
    """Names of the classes inside a module that were not really loaded."""
    names, seen, pending = [], set(), [model]
    while pending:
        value: Any = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = value if isinstance(value, type) else type(value)
        if issubclass(kind, Placeholder):
            names.append(kind.pickled_name)
        if isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif not callable(value) or isinstance(value, nn.Module):
            pending += getattr(value, "__dict__", {}).values()
    return list(dict.fromkeys(names))


def _whole_module(path: Path, chosen: WeightSet) -> Built:
    model, code = _unwrapped(chosen)
    if absent := _stand_ins(model):
        class_name = absent[0].rpartition(".")[2]
        raise needs_architecture(
            f"{path.name} holds a model that needs {listed(absent)}, but not the code for that. "
            f"Name the file that defines it, as in --arch model.py:{class_name}, or install its "
            "package.",
            class_name=class_name,
        )
    built = Built(model, type(model).__name__, f"model = {code}")
    if model is not chosen.value:
        built.notes.append(f"Timed without the {type(chosen.value).__name__} it was saved in.")
    return built
