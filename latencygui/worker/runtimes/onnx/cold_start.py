"""Writes the loader of a `.onnx` file as a program that has no torch would have it."""

from pathlib import Path

import torch

from latencygui.worker.runtimes.onnx.session import IMPORT_CODE, providers_for
from latencygui.worker.runtimes.torch.inputs.arguments import dtype_name
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.loader_script import Loader

_READ_CODE = """\
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = {threads}
model = onnxruntime.InferenceSession({path!r}, options, providers={providers!r})
assert {provider!r} in model.get_providers(), "It fell back to the CPU."
"""


def steps_of(path: Path, device: torch.device, inputs: dict[str, torch.Tensor]) -> Steps:
    providers, threads = providers_for(device), torch.get_num_threads()
    read = _READ_CODE.format(
        threads=threads, path=str(path), providers=providers, provider=providers[0][0]
    )
    arrays = "".join(f"    {name!r}: {_array_code(each)},\n" for name, each in inputs.items())
    place = f"inputs = {{\n{arrays}}}\n"
    return Steps(imports=IMPORT_CODE, read=read, place=place)


def session_loader(steps: Steps) -> Loader:
    return Loader(
        import_torch="",
        import_model=steps.imports,
        device_init="",
        read_weights=steps.read,
        construct="",
        apply_weights="",
        to_device=steps.place,
        first_call="y = model.run(None, inputs)\n",
    )


def _array_code(like: torch.Tensor) -> str:
    """Returns code for values of the tensor's shape, dtype and range.

    They are not random, since importing numpy.random can take longer than loading the model.
    """
    finite = like.nan_to_num(0, 0, 0) if like.is_floating_point() else like.long()
    low, high = (finite.min().item(), finite.max().item()) if like.numel() else (0, 0)
    values = f"numpy.linspace({low!r}, {high!r}, 251, dtype={dtype_name(like.dtype)!r})"
    return f"numpy.resize({values}, {tuple(like.shape)})"
