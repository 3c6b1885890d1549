"""Writes the code that exports a model to a file, and runs that file. We run what we show."""

import textwrap
from collections.abc import Sequence

ONNX, PACKAGE = "onnxruntime", "aotinductor"  # the speed-ups that export
EXAMPLE_FILE, ONNX_FILE, PACKAGE_FILE = "example.pt", "model.onnx", "model.pt2"
CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
NO_PROVIDER = "ONNX Runtime could not start its {}, and would have run on the CPU."

ONNX_IMPORT_CODE = """\
import os
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime
"""
# This follows a definition of `tensors_in`.
TENSORS_ONLY_CODE = """\
def filler(example):
    # Returns a function that puts other tensors in the places of the example's.
    leaves, layout = tree_flatten(example)

    def fill(tensors):
        given = iter(tensors)
        return tree_unflatten([next(given) if torch.is_tensor(v) else v for v in leaves], layout)

    return fill

class TensorsOnly(torch.nn.Module):
    def __init__(self, model, arguments):
        super().__init__()
        self.model, self.fill, self.training = model, filler(arguments), False

    def forward(self, *tensors):
        args, kwargs = self.fill(tensors)
        return tensors_in(self.model(*args, **kwargs))
"""
TO_ONNX_CODE = """\
def to_onnx(module, tensors):
    names = [f"input{number}" for number in range(len(tensors))]
    return torch.onnx.export(module, tuple(tensors), input_names=names, dynamo=True, verbose=False)
"""
_SESSION = """\
def new_session(graph, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its threads spin between calls, and slow whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = onnxruntime.InferenceSession(graph, options, providers={providers})
    session.disable_fallback()
{check}\
    return session
"""
_CHECK_PROVIDER = f"""\
    if {CUDA_PROVIDER!r} not in session.get_providers():
        raise RuntimeError({NO_PROVIDER.format(CUDA_PROVIDER)!r})
"""
_ONNX_FILE = """\
def write_export(module, tensors, folder):
    program = to_onnx(module, tensors)
    for node in program.model.graph:
        node.metadata_props.clear()  # It quotes your source, with its paths.
    program.save(folder / {file!r})

def read_export(folder):
    session = new_session(str(folder / {file!r}), torch.get_num_threads())

    def run(tensors):
        arrays = {{f"input{{number}}": x.numpy(force=True) for number, x in enumerate(tensors)}}
        return [torch.from_numpy(y){to_device} for y in session.run(None, arrays)]

    return run
"""
_PACKAGE_FILE = """\
def write_export(module, tensors, folder):
    program = torch.export.export(module, tuple(tensors), strict=False)
    path, options = str(folder / {file!r}), {options!r}
    torch._inductor.aoti_compile_and_package(program, package_path=path, inductor_configs=options)

def read_export(folder):
    package = torch._inductor.aoti_load_package(str(folder / {file!r}))
    return lambda tensors: package(*(x.contiguous() for x in tensors))
"""
_TENSORS_IN = """\
def tensors_in(value):
    return [leaf for leaf in tree_flatten(value)[0] if torch.is_tensor(leaf)]
"""
_BUILD_AND_LOAD = """\
def split_inputs(args, kwargs):
    # Returns what an export is fixed to, and the tensors.
    leaves, layout = tree_flatten((args, dict(sorted(kwargs.items()))))
    kinds = [(v.shape, v.dtype, v.device) if torch.is_tensor(v) else v for v in leaves]
    return (kinds, layout), [v for v in leaves if torch.is_tensor(v)]

def build_faster(model, folder, /, *args, **kwargs):
    # Exports the model for inputs like these. Run it once, and again when the model changes.
{changes}\
    folder, arguments = pathlib.Path(folder), (args, dict(sorted(kwargs.items())))

    def copies():
        return [x.detach().clone().contiguous() for x in tensors_in(arguments)]

    with torch.no_grad():
        given, named = filler(arguments)(copies())
        output = model(*given, **named)
        loose = [v for v in tree_flatten(arguments)[0] if not isinstance(v, (int, float, str))]
        for value in [*loose, *tree_flatten(output)[0]]:
            if value is not None and not torch.is_tensor(value):
                raise TypeError(f"an export cannot take or return a {{type(value).__name__}}")
        folder.mkdir(parents=True, exist_ok=True)
        write_export(TensorsOnly(model, arguments), copies(), folder)
    torch.save((*filler(arguments)(copies()), output), folder / {example!r})

def open_export(folder, wanted):
    args, kwargs, output = torch.load(folder / {example!r}, weights_only=False)
    if (built := split_inputs(args, kwargs)[0]) != wanted:
        raise ValueError(f"It was built for the inputs {{built[0]}}. Build it again for others.")
    run, fill = read_export(folder), filler(output)
    return lambda tensors: fill(run(tensors))

def for_each_shape(open_new):
    opened = []

    def run(*args, **kwargs):
        wanted, tensors = split_inputs(args, kwargs)
        key = (wanted, torch.get_num_threads())
        call = next((call for known, call in opened if known == key), None)
        if call is None:
            opened.append((key, call := open_new(wanted, args, kwargs)))
        return call(tensors)

    return run

def load_faster(folder):
    # Runs what `build_faster` wrote, and needs no model.
    folder = pathlib.Path(folder).resolve()
    return for_each_shape(lambda wanted, args, kwargs: open_export(folder, wanted))

def speed_up(model):
    # The first call with each shape builds. To spare each start that, use the two functions above.
    def build_and_open(wanted, args, kwargs):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            build_faster(model, folder, *args, **kwargs)
            return open_export(pathlib.Path(folder), wanted)

    return for_each_shape(build_and_open)
"""


def session_code(cuda_index: int | str | None) -> str:
    """Writes `new_session`, for the CPU or for the GPU with that index, which may be code."""
    if cuda_index is None:
        return _SESSION.format(providers=[CPU_PROVIDER], check="")
    providers = f"[({CUDA_PROVIDER!r}, {{'device_id': {cuda_index}}})]"
    return _SESSION.format(providers=providers, check=_CHECK_PROVIDER)


def export_code(name: str, device_type: str, changes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the imports and the definitions: `build_faster`, `load_faster` and `speed_up`.

    The lines of `changes` are applied to the model first, and so become part of the file.
    """
    imports, parts = ["import pathlib, tempfile"], [_TENSORS_IN, TENSORS_ONLY_CODE]
    if name == ONNX:
        on_gpu = device_type == "cuda"
        imports.append(ONNX_IMPORT_CODE.rstrip())
        parts += [TO_ONNX_CODE, session_code("torch.cuda.current_device()" if on_gpu else None)]
        parts.append(_ONNX_FILE.format(file=ONNX_FILE, to_device=".cuda()" if on_gpu else ""))
    else:
        imports.append("import torch._inductor")
        # Freezing lets oneDNN lay the weights out once, and not in every call.
        options = {"freezing": True} if device_type == "cpu" else {}
        parts.append(_PACKAGE_FILE.format(file=PACKAGE_FILE, options=options))
    lines = textwrap.indent("".join(f"{line}\n" for line in changes), "    ")
    return imports, [*parts, _BUILD_AND_LOAD.format(changes=lines, example=EXAMPLE_FILE)]
