"""Builds the model for a file of weights: picks a set of them, and gives it an architecture."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.imported import Versions, users_files, versions_of
from latencygui.records.source import parse_arch
from latencygui.worker.runtimes.torch.architectures.evidence import Evidence
from latencygui.worker.runtimes.torch.architectures.fitting import fit_own
from latencygui.worker.runtimes.torch.architectures.keys import Weights
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture, find_architecture
from latencygui.worker.runtimes.torch.architectures.recognising import fit_named, recognise
from latencygui.worker.runtimes.torch.architectures.stored_arguments import attempts
from latencygui.worker.runtimes.torch.built import Built, Progress, seeded
from latencygui.worker.runtimes.torch.failures import OR_A_LINE, Misfit, listed
from latencygui.worker.runtimes.torch.formats import saved_answers
from latencygui.worker.runtimes.torch.formats.files import Content, WeightsReader
from latencygui.worker.runtimes.torch.formats.pickles.allowed_names import Placeholder
from latencygui.worker.runtimes.torch.formats.stored_settings import StoredSettings
from latencygui.worker.runtimes.torch.formats.ultralytics_model import (
    is_ultralytics,
    prepare_as_predict,
)
from latencygui.worker.runtimes.torch.formats.weight_sets import (
    WeightSet,
    choose_set,
    find_weight_sets,
)
from latencygui.worker.runtimes.torch.inputs.stored_size import names_size, take_stored_size
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import main_dtype
from latencygui.worker.runtimes.torch.user_code import (
    Imported,
    UserSource,
    build_user_model,
    find_named,
    import_file,
)

_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
}

# These stay until a load succeeds, since a file that registers its classes cannot run twice.
_IMPORTED: dict[Path, tuple[Imported, Versions]] = {}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    reader: WeightsReader  # of the file, or of the first shard
    read_whole: Callable[[ModuleType | None], Content]  # given the user's module, as `read` is
    progress: Progress

    def build(self) -> Built:
        request = self.reader.request
        built = self._build_as(request.arch) if request.arch else self._build_with_earlier_answers()
        _IMPORTED.clear()
        if request.arch and request.remember:
            path, file = self.reader.path, self.reader.file
            saved_answers.remember_architecture(path, file, built.architecture)
        return built

    def _build_with_earlier_answers(self) -> Built:
        # The path may hold another model by now, so an earlier answer may no longer fit.
        earlier = self._attempt(saved_answers.architecture_by_path(self.reader.path))
        if isinstance(earlier, Built):
            return earlier
        try:
            return self._build_as(None)
        except Failure as failure:
            if failure.id != "needs-architecture":
                raise
            if earlier is None:
                earlier = self._attempt(saved_answers.architecture_by_content(self.reader.file))
            if isinstance(earlier, Built):
                return earlier
            if earlier and earlier.id == "needs-architecture":  # It says what disagrees.
                raise earlier from None
            raise

    def _attempt(self, arch: str | None) -> Built | Failure | None:
        try:
            return self._build_as(arch) if arch else None
        except Failure as failure:
            if failure.id in ("model-failed", "needs-trust"):
                raise
            return failure

    def _build_as(self, arch: str | None) -> Built:
        architecture = _find_arch(arch) if arch else None
        imported = None
        if isinstance(architecture, UserSource) and self.reader.names:
            imported = self._import(architecture)
        content = self.read_whole(imported[0] if imported else None)
        settings = StoredSettings.of(content.settings or content.value)
        try:
            built = self._build_from(content, settings, architecture, imported)
        except Failure as failure:
            if failure.id == "needs-architecture" or (failure.id == "usage" and arch):
                raise settings.shown_with(failure) from failure
            raise
        given = {} if architecture is None else _keywords_of(architecture)
        take_stored_size(built, given if names_size(given) else settings.values)
        return built

    def _import(self, architecture: UserSource) -> Imported:
        """Runs the user's file, unless an attempt that ended in a question has done so."""
        path = architecture.path
        if path not in _IMPORTED or versions_of(_IMPORTED[path][1]) != _IMPORTED[path][1]:
            before = set(sys.modules)
            with seeded():
                imported = import_file(path, self.progress)
            _IMPORTED[path] = imported, versions_of([str(path), *users_files(before)])
        return _IMPORTED[path][0]

    def _build_from(
        self,
        content: Content,
        settings: StoredSettings,
        architecture: Architecture | UserSource | None,
        imported: Imported | None,
    ) -> Built:
        path, request = self.reader.path, self.reader.request
        source, source_code = imported or (None, "")
        sets = find_weight_sets(path, content.value)
        candidates = [choose_set(sets, request.weights)] if request.weights else sets
        chosen = candidates[0]

        if chosen.is_module and (architecture is None or _names_its_class(architecture, chosen)):
            if not content.is_exact or _lacks_values(chosen.value):
                content = self.reader.read(source, exactly=True)
                chosen = choose_set(find_weight_sets(path, content.value), chosen.label)
            built = _whole_module(path, chosen)
            built.architecture = str(architecture or "")
        elif architecture is None:
            self.progress("Recognising the architecture")
            evidence = Evidence(path.name, content.settings or content.value, chosen.modules)
            built = recognise(evidence, chosen.as_weights(), request.fit, self.progress)
        else:
            if isinstance(architecture, UserSource):
                own = imported or self._import(architecture)
                chosen, built = self._fit_own(architecture, own, settings, candidates)
            else:
                fit = functools.partial(fit_named, architecture)
                chosen, built = self._first_that_fits(fit, candidates)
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
            note = f"Using the weights under {chosen.label!r}; the file also has {others}."
            built.notes.append(note)
        return built

    def _fit_own(
        self, own: UserSource, imported: Imported, settings: StoredSettings, sets: list[WeightSet]
    ) -> tuple[WeightSet, Built]:
        failures = []
        for attempt in attempts(find_named(imported[0], own), own.named, settings):
            try:
                made = build_user_model(UserSource(own.path, attempt.call), self.progress, imported)
                chosen, built = self._first_that_fits(functools.partial(fit_own, made), sets)
            except Failure as failure:
                failures.append(Failure(**failure.to_plain()))  # Its frames hold the model.
                continue
            # The file's arguments are not remembered, since the next file there may have others.
            built.architecture = str(own)
            built.notes += attempt.notes
            return chosen, built
        raise failures[0]

    def _first_that_fits(
        self, fit: Callable[[Weights], Built], sets: list[WeightSet]
    ) -> tuple[WeightSet, Built]:
        self.progress("Loading the weights")
        failures = []
        for each in sets:
            try:
                return each, fit(each.as_weights())
            except Failure as failure:
                if failure.id != "needs-architecture":
                    raise
                failures.append(failure)
        raise failures[0]


def _steps(built: Built, content: Content, chosen: WeightSet, source_code: str) -> Steps:
    reading = content.steps
    if built.steps is None:  # It is a whole module, which reading has built.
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
    """Returns the one line that people write, if the file's keys need no mending."""
    weights = chosen.as_weights()
    stored = eval(weights.stored_code, {"checkpoint": content.value})  # We wrote this code.
    needs_versions = type(model).__name__ == "MNASNet" and not hasattr(stored, "_metadata")
    if stored.keys() != model.state_dict().keys() or needs_versions:
        return None
    widen = "model.double()\n" if main_dtype(weights.state.values()) == torch.float64 else ""
    return f"{widen}model.load_state_dict({weights.stored_code})\n"


def _find_arch(text: str) -> Architecture | UserSource:
    source = parse_arch(text)
    return UserSource.of(source) if source.kind == "code" else find_architecture(source)


def _keywords_of(architecture: Architecture | UserSource) -> dict[str, Any]:
    return (
        architecture.named.kwargs if isinstance(architecture, UserSource) else architecture.options
    )


def _unwrapped(chosen: WeightSet) -> tuple[nn.Module, str]:
    """Takes off the wrappers that would spread the call over GPUs, or compile it again."""
    model, code = chosen.value, chosen.code
    while inner := _WRAPPERS.get(type(model).__name__):
        model, code = getattr(model, inner), f"{code}.{inner}"
    return model, code


def _names_its_class(architecture: Architecture | UserSource, chosen: WeightSet) -> bool:
    """Tells whether the pickle can run as saved, with strides and such that no weight shows."""
    if not isinstance(architecture, UserSource) or architecture.named.arguments_code:
        return False
    model = _unwrapped(chosen)[0]
    classes = {type(part).__name__ for part in model.modules()}
    return architecture.named.name in classes and not _stand_ins(model)


def _lacks_values(model: nn.Module) -> bool:
    """Tells whether a model has values, like NumPy arrays, that only full unpickling restores."""
    return any(not name.startswith("__main__.") for name in _stand_ins(model))


def _stand_ins(model: nn.Module) -> list[str]:
    """Names the classes inside a module that were not really loaded."""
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
        raise Misfit(class_name).failure(
            f"{path.name} holds a model that needs {listed(absent)}, but not the code for that. "
            f"Name the file that defines it, as in --arch model.py:{class_name}, or install its "
            f"package, {OR_A_LINE}"
        )
    built = Built(model, type(model).__name__, f"model = {code}")
    if model is not chosen.value:
        built.notes.append(f"Timed without the {type(chosen.value).__name__} it was saved in.")
    if is_ultralytics(model):
        prepare_as_predict(built)
    return built
