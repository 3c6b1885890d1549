"""Opens the files that carry their own forward pass: TorchScript and torch.export."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import no_warnings, refusal, reported_as, require
from latencygui.worker.runtimes.torch.find_tensors import constants_of
from latencygui.worker.runtimes.torch.formats.files import MAX_DESCRIPTION_BYTES, PICKLE_STARTS
from latencygui.worker.runtimes.torch.formats.pickles.allowed_names import is_built_in
from latencygui.worker.runtimes.torch.formats.pickles.scan import scan_pickle
from latencygui.worker.runtimes.torch.formats.saved_answers import require_consent
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic
from latencygui.worker.runtimes.torch.inputs.given import as_stored
from latencygui.worker.runtimes.torch.inputs.guessing import token_bound
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import main_dtype

_CURE = "Save it again with this version of torch, or open its state_dict."


def open_torchscript(
    path: Path, file: BinaryIO, request: ModelRequest, progress: Progress
) -> Built:
    what = f"{path.name} is damaged"
    with reported_as("unreadable", what, _CURE), zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        source = b"".join(archive.read(name) for name in names if name.endswith(".py"))
        classes = re.findall(r"^class (\w+)", source.decode(errors="replace"), re.MULTILINE)
    runs = list(dict.fromkeys(classes))
    runs[:1] = [f"TorchScript code of {name}" for name in runs[:1]]
    require_consent(request, path, file, runs or ["a TorchScript program"])

    progress("Loading the TorchScript program")
    code = f"model = torch.jit.load({str(path)!r}, map_location=device)"
    if b"ops.torchvision." in source:
        require("torchvision", "This program")
        code = f"import torchvision\n{code}"
    file.seek(0)
    data = file.read()

    def load(device: torch.device, **options: bool) -> Any:
        with no_warnings():  # TorchScript is deprecated.
            return torch.jit.load(io.BytesIO(data), map_location=device, **options)

    cpu = torch.device("cpu")
    with reported_as("unreadable", f"Cannot load the TorchScript in {path.name}", _CURE):
        is_traced = any(name.endswith("/traced_inputs.pkl") for name in names)
        # The example comes from a copy, since restoring the shapes specialises the graph.
        example = _traced_input(load(cpu, _restore_shapes=True)) if is_traced else None
        model = load(cpu)
    if not hasattr(model, "forward"):
        raise refusal(path, "has no forward method", "Call the one it has from a FILE.py:NAME.")

    built = Built(model, model.original_name, code, cpu_only=b"ops.quantized." in source)
    built.steps = Steps(read=code, formats=frozenset(["torchscript"]))
    built.notes.append("TorchScript optimises itself over its first calls, which are slower.")
    if example is not None:
        built.usual_inputs, built.input_origin = example, "stored in the traced file"
    if any("/constants/" in name for name in names):
        built.rebuild = load
        if not list(model.parameters()):  # It is frozen.
            built.fixed_dtype = main_dtype(constants_of(model))
    return built


def _traced_input(model: Any) -> Arguments | None:
    tensors = []
    for value in list(model.graph.inputs())[1:]:
        kind = value.type()
        if not isinstance(kind, torch.TensorType) or kind.sizes() is None:
            return None
        shape, dtype = tuple(kind.sizes()), kind.dtype()  # type: ignore[arg-type]
        if dtype is None or dtype.is_floating_point:
            tensors.append(Synthetic(shape))
        elif "mask" in value.debugName():
            tensors.append(Synthetic(shape, dtype, "ones"))
        else:  # Only the first table's size is known.
            tensors.append(Synthetic(shape, dtype, below=1 if tensors else token_bound(model) or 2))
    return Arguments(tuple(tensors)) if tensors else None


def open_export(path: Path, file: BinaryIO, request: ModelRequest, progress: Progress) -> Built:
    # torch.export.load falls back on unrestricted unpickling, so it always needs consent.
    require_consent(request, path, file, ["a torch.export program", *_pickled_names(file)])
    progress("Loading the exported program")
    from torch.export.passes import move_to_device_pass

    with reported_as("unreadable", f"Cannot load the exported program in {path.name}", _CURE):
        imports = "import torchvision\n" if _uses_torchvision(file) else ""
        if imports:
            require("torchvision", "This program")
        file.seek(0)
        with no_warnings():
            program = torch.export.load(file)

    def rebuild(device: torch.device) -> Any:
        return move_to_device_pass(program, device).module()

    read = (
        f"{imports}from torch.export.passes import move_to_device_pass\n"
        f"program = torch.export.load({str(path)!r})\n"
        "example = program.example_inputs"
    )
    place = "model = move_to_device_pass(program, device).module()"
    example = program.example_inputs
    built = Built(rebuild(torch.device("cpu")), path.stem, f"{read}\n{place}", rebuild=rebuild)
    built.steps = Steps(read=read, place=place, formats=frozenset(["export"]))
    if _is_training(program):
        built.notes.append("It was exported in training mode, and runs so: its graph is fixed.")
    if example is not None:
        built.usual_inputs = Arguments(*as_stored(tuple(example), "example", None))
        built.input_origin = "stored in the exported file"
    return built


def _uses_torchvision(file: BinaryIO) -> bool:
    with zipfile.ZipFile(file) as archive:
        graphs = (name for name in archive.namelist() if name.endswith(".json"))
        return any(b"torch.ops.torchvision." in archive.read(name) for name in graphs)


def _pickled_names(file: BinaryIO, depth: int = 0) -> list[str]:
    """Lists what the archive's pickles call, as far as can be seen. It only informs the prompt."""
    names: list[str] = []
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            try:
                with archive.open(member) as part:
                    head = part.read(2)
                    if member.file_size > MAX_DESCRIPTION_BYTES:
                        continue
                    if head == b"PK" and depth == 0:
                        names += _pickled_names(io.BytesIO(head + part.read()), depth + 1)
                    elif head in PICKLE_STARTS:
                        names += scan_pickle(io.BytesIO(head + part.read())).names
            except Exception:  # Raw weights may happen to start like a pickle.
                continue
    return [name for name in dict.fromkeys(names) if not is_built_in(name)]


def _is_training(program: Any) -> bool:
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else []
        given = {**dict(zip(names, node.args, strict=False)), **node.kwargs}
        if given.get("training") is True or given.get("train") is True:
            return True
    return False
