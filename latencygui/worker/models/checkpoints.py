"""Opens a checkpoint file: reads it, picks its weights, and gives them an architecture."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, BinaryIO

from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.models import programs, remembered
from latencygui.worker.models.built import Built, Progress
from latencygui.worker.models.failures import listed, needs_architecture
from latencygui.worker.models.fitting import fit_own
from latencygui.worker.models.libraries import Architecture, parse_architecture
from latencygui.worker.models.recognising import fit_named, recognise
from latencygui.worker.models.reviewed import Placeholder
from latencygui.worker.models.shards import read_safetensors, shards_of
from latencygui.worker.models.sniffing import check_unpacked_size, opened, refusal, sniff
from latencygui.worker.models.unpickling import Content, PickleFile
from latencygui.worker.models.user_code import (
    UserSource,
    build_user_model,
    import_file,
    parse_user_source,
)
from latencygui.worker.models.weight_sets import WeightSet, choose, find_weight_sets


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
        checkpoint = _Checkpoint(shards, file, pickled, request, progress)
        if request.arch:
            built = checkpoint.build(request.arch)
            if request.remember:
                remembered.remember_architecture(shards[0], file, built.architecture)
            return built
        return _with_earlier_answers(checkpoint, shards[0], file)


def _with_earlier_answers(checkpoint: _Checkpoint, path: Path, file: BinaryIO) -> Built:
    """The path may hold another model by now, so an earlier answer may no longer fit."""
    stale = None
    if earlier := remembered.architecture_at(path):
        try:
            return checkpoint.build(earlier)
        except Failure as failure:
            if failure.id not in ("needs-architecture", "unreadable", "usage"):
                raise
            stale = failure
    try:
        return checkpoint.build(None)
    except Failure as failure:
        if failure.id != "needs-architecture":
            raise
        if stale is None and (earlier := remembered.architecture_of(file)):
            try:
                return checkpoint.build(earlier)
            except Failure as second:
                if second.id not in ("needs-architecture", "unreadable", "usage"):
                    raise
                stale = second
        if stale is not None and stale.id == "needs-architecture":
            raise stale from None
        raise


@dataclasses.dataclass
class _Checkpoint:
    shards: list[Path]
    file: BinaryIO
    pickled: PickleFile | None
    request: ModelRequest
    progress: Progress

    def build(self, arch: str | None) -> Built:
        path = self.shards[0]
        architecture = _parse_arch(arch) if arch else None
        source, source_code = None, ""
        if isinstance(architecture, UserSource) and self.pickled and self.pickled.names:
            source, source_code = import_file(architecture.path)
        content = self._read(source)
        sets = find_weight_sets(path, content.value)
        candidates = [choose(sets, self.request.weights)] if self.request.weights else sets
        chosen = candidates[0]

        if chosen.is_module and (architecture is None or _names_its_class(architecture, chosen)):
            if self.pickled and (not content.is_exact or _stand_ins(chosen.value, _is_value)):
                content = self.pickled.read(source, exactly=True)
                chosen = choose(find_weight_sets(path, content.value), chosen.label)
            built = _whole_module(path, chosen)
            built.architecture = str(architecture or "")
        elif architecture is None:
            self.progress("Recognising the architecture")
            built = recognise(path.name, *chosen.as_state(), self.progress)
        else:
            chosen, built = self._first_that_fits(architecture, candidates)

        built.code = source_code + content.code + built.code
        built.notes += content.notes
        if len(sets) > 1:
            built.weights, built.weights_choices = chosen.label, tuple(each.label for each in sets)
            others = listed([each.label for each in sets if each.label != chosen.label])
            built.notes.append(
                f"Using the weights under {chosen.label!r}; the file also has {others}."
            )
        return built

    def _read(self, source: Any) -> Content:
        if self.pickled and len(self.shards) == 1:
            return self.pickled.read(source)
        check_unpacked_size(self.shards[0], sum(shard.stat().st_size for shard in self.shards))
        whole = Content({}, "weights_in_parts = {}\n", [])
        for shard in self.shards:
            part = self._read_shard(shard)
            if len(self.shards) == 1:
                return part
            if not isinstance(part.value, dict):
                raise refusal(shard, "is a shard that holds no state_dict", "Download it again.")
            whole.value.update(part.value)
            whole.code += f"{part.code}weights_in_parts.update(checkpoint)\n"
            whole.notes = part.notes
        whole.code += "checkpoint = weights_in_parts\n"
        return whole

    def _read_shard(self, path: Path) -> Content:
        with opened(path) as file:
            if (format := sniff(path, file)) != "safetensors":
                return PickleFile(path, file, format, self.request).read()
            code = "import safetensors.torch\n"
            code += f"checkpoint = safetensors.torch.load_file({str(path)!r})\n"
            return Content(read_safetensors(path, file), code, [])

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


def _parse_arch(text: str) -> Architecture | UserSource:
    is_bare = ":" not in text and not text.endswith(".py")
    parsed = parse_architecture(f"torchvision:{text}" if is_bare else text) or parse_user_source(
        text
    )
    if parsed is None:
        cure = "Write torchvision:NAME, timm:NAME or FILE.py:NAME."
        raise Failure("usage", f"{text!r} does not name an architecture. {cure}")
    return parsed


def _unwrapped(chosen: WeightSet) -> tuple[nn.Module, str]:
    """DataParallel would spread the call over GPUs; a compiled module would compile again."""
    model, code = chosen.value, chosen.code
    wrappers = {"DataParallel": "module", "DistributedDataParallel": "module"}
    while inner := {**wrappers, "OptimizedModule": "_orig_mod"}.get(type(model).__name__):
        model, code = getattr(model, inner), f"{code}.{inner}"
    return model, code


def _names_its_class(architecture: Architecture | UserSource, chosen: WeightSet) -> bool:
    """Then the pickle's own attributes hold, such as strides that no weight would show."""
    if not isinstance(architecture, UserSource) or architecture.named.arguments_code:
        return False
    model = _unwrapped(chosen)[0]
    classes = {type(part).__name__ for part in model.modules()}
    return architecture.named.name in classes and not _stand_ins(model, lambda name: True)


def _is_value(name: str) -> bool:
    return not name.startswith("__main__.")


def _stand_ins(model: nn.Module, is_wanted: Any) -> list[str]:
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
    return [name for name in dict.fromkeys(names) if is_wanted(name)]


def _whole_module(path: Path, chosen: WeightSet) -> Built:
    model, code = _unwrapped(chosen)
    if absent := _stand_ins(model, lambda name: True):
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
