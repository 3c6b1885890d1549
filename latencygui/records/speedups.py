"""Lists the speed-ups, and writes the code that applies them. We run the code that we show."""

import textwrap
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from latencygui.records.errors import Failure
from latencygui.records.export_code import ONNX, PACKAGE, export_code


@dataclass(frozen=True)
class Speedup:
    title: str
    group: str  # a recipe has at most one of each


# They are applied in this order.
SPEEDUPS = {
    "fold-bn": Speedup("batch norm folded", "fold"),
    "fp16": Speedup("fp16", "precision"),
    "bf16": Speedup("bf16", "precision"),
    "fp32": Speedup("fp32", "precision"),
    "int8": Speedup("dynamic int8", "precision"),
    "autocast-fp16": Speedup("autocast to fp16", "precision"),
    "autocast-bf16": Speedup("autocast to bf16", "precision"),
    "tf32": Speedup("TF32", "precision"),
    "channels-last": Speedup("channels_last", "layout"),
    "fused-layers": Speedup("fused norms and GELU", "fuse"),
    "sdpa-attention": Speedup("SDPA", "attention"),
    "grouped-attention": Speedup("grouped attention", "attention"),
    "eager-attention": Speedup("eager attention", "attention"),
    "no-cudnn-attention": Speedup("no cuDNN attention", "cudnn"),
    "static-cache": Speedup("static cache", "cache"),
    "compile": Speedup("torch.compile", "compile"),
    "compile-reduce-overhead": Speedup("torch.compile, reduce-overhead", "compile"),
    "compile-max-autotune": Speedup("torch.compile, max-autotune", "compile"),
    ONNX: Speedup("ONNX Runtime", "compile"),
    PACKAGE: Speedup("AOTInductor", "compile"),
    "cuda-graph": Speedup("CUDA graph", "graph"),
    "inference-mode": Speedup("inference mode", "mode"),
}
EXPORTS = frozenset({ONNX, PACKAGE})
EXPORTABLE = frozenset({"fold-bn", "fp16", "bf16", "fp32", "channels-last"})  # A file holds them.
CHANGE_WEIGHTS = EXPORTABLE | {"int8"}
CHANGE_LAYERS = frozenset(
    {"fused-layers", "sdpa-attention", "grouped-attention", "eager-attention"}
)
ONLY_FOR_REQUESTS = CHANGE_LAYERS | {"no-cudnn-attention", "static-cache"}
FOR_REQUESTS = ONLY_FOR_REQUESTS | {
    *("fp16", "bf16", "fp32", "compile", "compile-max-autotune", "cuda-graph", "inference-mode")
}
RECORD_NO_GRADIENTS = EXPORTS | {"int8", "cuda-graph", "inference-mode"}
TORCH_DTYPES = {"fp16": "torch.float16", "bf16": "torch.bfloat16", "fp32": "torch.float32"}
COMPILE_MODES = {
    "compile": "",
    "compile-reduce-overhead": ', mode="reduce-overhead"',
    "compile-max-autotune": ', mode="max-autotune-no-cudagraphs"',
}

_INT8 = """\
layers = {torch.nn.Linear, torch.nn.LSTM, torch.nn.GRU}
holder = torch.nn.Sequential(model)  # since only inner layers are swapped
(model,) = torch.ao.quantization.quantize_dynamic(holder, layers, inplace=True)
"""
_WITH_TF32 = """\
def with_tf32(function):
    # torch 2.9 added fp32_precision. Once that is set, the older switch can be set but not read.
    matmul = torch.backends.cuda.matmul

    def run(*args, **kwargs):
        before = getattr(matmul, "fp32_precision", None)
        if before == "tf32" or (before is None and matmul.allow_tf32):
            return function(*args, **kwargs)
        matmul.allow_tf32 = True  # this sets both, and torch.compile needs them to agree
        try:
            return function(*args, **kwargs)
        finally:
            matmul.allow_tf32 = False
            if before:
                matmul.fp32_precision = before

    return run
"""
_GRAPHED = """\
def graphed(function):
    # The first call with each shape captures a graph. Later calls run no Python of the model.
    graphs = {}

    def capture(inputs):
        args, kwargs = tree_map_only(torch.Tensor, functools.cache(torch.clone), inputs)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                function(*args, **kwargs)
        with torch.cuda.graph(graph, stream=stream):
            output = function(*args, **kwargs)
        return graph, tree_leaves((args, kwargs)), output

    def replay(*args, **kwargs):
        values = tree_leaves((args, kwargs))
        # A tensor that is passed twice stays one, since attention has a faster path for that.
        places = {id(v): i for i, v in enumerate(values) if isinstance(v, torch.Tensor)}
        key = tuple((v.shape, v.dtype, places[id(v)]) if id(v) in places else v for v in values)
        if key not in graphs:
            graphs[key] = capture((args, kwargs))
        graph, slots, output = graphs[key]
        for i in places.values():
            slots[i].copy_(values[i])
        graph.replay()
        return tree_map_only(torch.Tensor, torch.clone, output)

    return replay
"""


def split_names(text: str) -> tuple[str, ...]:
    return tuple(text.replace("+", " ").replace(",", " ").split())


def ordered_speedups(names: Iterable[str]) -> tuple[str, ...]:
    """Sorts speed-ups as they are applied. Raises `Failure` for unknown or rival ones."""
    wanted = set(names)
    if unknown := wanted - SPEEDUPS.keys():
        text = f"There is no speed-up called {min(unknown)!r}. Choose from {', '.join(SPEEDUPS)}."
        raise Failure("usage", text)
    ordered = tuple(name for name in SPEEDUPS if name in wanted)
    for name in ordered:
        if clashing := rivals(name).intersection(ordered):
            raise Failure("usage", f"{name} and {min(clashing)} exclude each other. Drop one.")
    return ordered


def rivals(name: str) -> set[str]:
    """Returns the speed-ups that cannot be combined with this one."""
    found = {other for other, each in SPEEDUPS.items() if each.group == SPEEDUPS[name].group}
    if name in EXPORTS:
        return SPEEDUPS.keys() - EXPORTABLE - {name}
    if name not in EXPORTABLE:
        found |= EXPORTS
    both_graphs = {"cuda-graph", "compile-reduce-overhead"}
    return (found | both_graphs if name in both_graphs else found) - {name}


def compiles(names: Iterable[str]) -> bool:
    return not COMPILE_MODES.keys().isdisjoint(names)


def exports(names: Iterable[str]) -> bool:
    return not EXPORTS.isdisjoint(names)


def has_static_cache(names: Collection[str]) -> bool:
    """Tells whether a request gets one. A graph and a compiled step each need it."""
    return "static-cache" in names or "cuda-graph" in names or compiles(names)


def speed_up_code(names: Collection[str], device_type: str, dtype: str) -> str:
    """Writes `speed_up(model)`, whose result takes and gives what the model does."""
    imports, helpers, body = [], [], []
    if "fold-bn" in names:
        imports.append("from torch.fx.experimental.optimization import fuse")
        body.append("model = fuse(model)")
    body += [f"model = model.to({TORCH_DTYPES[name]})" for name in names if name in TORCH_DTYPES]
    if "int8" in names:
        body += _INT8.splitlines()
    if "channels-last" in names:
        body.append("model = model.to(memory_format=torch.channels_last)")
    body += [f"model = torch.compile(model{COMPILE_MODES[n]})" for n in names if compiles([n])]
    for name, half in TORCH_DTYPES.items():
        if f"autocast-{name}" in names:
            # A graph must not point into a cache of cast weights that is emptied after each call.
            cache = ", cache_enabled=False" if "cuda-graph" in names else ""
            body.append(f"model = torch.autocast({device_type!r}, {half}{cache})(model)")
    for helper, code in (
        ("with_tf32", _WITH_TF32 if "tf32" in names else ""),
        ("converting", _converting_code(names, dtype)),
        ("graphed", _GRAPHED if "cuda-graph" in names else ""),
    ):
        if code:
            helpers.append(code)
            body.append(f"model = {helper}(model)")
    if "inference-mode" in names:
        body.append("model = torch.inference_mode()(model)")
    if exports(names):
        own_imports, parts = export_code(min(EXPORTS.intersection(names)), device_type, body)
        imports, helpers = own_imports + imports, helpers + parts
    else:
        lines = "\n".join([*body, "return model\n"])
        helpers.append("def speed_up(model):\n" + textwrap.indent(lines, "    "))
    if "functools." in "".join(helpers):
        imports.insert(0, "import functools")
    offered = ("tree_flatten", "tree_leaves", "tree_map_only", "tree_unflatten")
    if used := [name for name in offered if name in "".join(helpers)]:
        imports.append(f"from torch.utils._pytree import {', '.join(used)}")
    head = "\n".join(imports) + "\n\n" if imports else ""
    return head + "\n".join(helpers)


def _converting_code(names: Collection[str], dtype: str) -> str:
    """Writes a wrapper that converts the inputs and restores the outputs, if needed."""
    convert, restore = [], []
    for name, other in TORCH_DTYPES.items():
        if name in names:
            convert.append(f"t.to({other}) if t.is_floating_point() else t")
        if name in names or f"autocast-{name}" in names:
            restore.append(f"t.to(torch.{dtype}) if t.dtype == {other} else t")
    if "channels-last" in names:
        convert.append("t.contiguous(memory_format=torch.channels_last) if t.ndim == 4 else t")
        restore.append("t.contiguous()")
    if "compile-reduce-overhead" in names:
        restore.append("t.clone()  # the next call overwrites it")
    if not restore:
        return ""
    lines = ["def converting(function):"]
    for name, steps in (("convert", convert), ("restore", restore)):
        if steps:
            lines += [f"    def {name}(t):", *(f"        t = {step}" for step in steps[:-1])]
            lines += [f"        return {steps[-1]}", ""]
    lines.append("    def run(*args, **kwargs):")
    if convert:
        lines += [
            "        once = functools.cache(convert)  # a tensor that is passed twice stays one",
            "        args, kwargs = tree_map_only(torch.Tensor, once, (args, kwargs))",
        ]
    lines.append("        return tree_map_only(torch.Tensor, restore, function(*args, **kwargs))")
    return "\n".join([*lines, "", "    return run", ""])
