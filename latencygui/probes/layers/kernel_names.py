"""Shortens the name of a GPU kernel to what it does, and the part that tells it from others."""

import functools
import re

# The first that fits counts: cuDNN names its convolutions after matrix products.
_JOBS = {
    "layout change": r"nchwToNhwc|nhwcToNchw|tensorTransform",
    "workspace set-up": r"init_device_workspace",
    "attention": r"flash_(fwd|bwd)|fmha|sdpa",
    "convolution": r"fprop|dgrad|wgrad|winograd|convolve|conv[123]d|conv_depthwise",
    "matrix product": r"gemm|gemv|nvjet",
    "recurrent cell": r"RNNcell|lstm_cell|gru_cell",
    "batch norm": r"bn_fw|bn_bw|batch_norm",
    "elementwise": r"elementwise_kernel",
    "reduction": r"reduce_kernel",
}
# These only launch or wrap the function that a kernel is named after.
_WRAPPER = re.compile(
    r"Kernel2?|kernel|\w*elementwise_kernel\w*|gpu_kernel_impl\w*|reduce_kernel|ReduceOp"
    r"|func_wrapper_t|(Binary|[AB]Unary)Functor|bool|char|double|float|int|long|signed|unsigned"
    r"|B?Float16|Half"
)
# A name that neither follows a digit nor is a namespace.
_NAME = re.compile(r"\b[A-Za-z_]\w*\b(?!::)")
_PADDING = re.compile(r"^(CUDAFunctor\w*?_|launch_)|(_execute\w*|_kernel\w*|Kernel|Functor)$")


@functools.lru_cache(maxsize=4096)
def readable_name(name: str) -> str:
    """Leaves alone what is no C++ or library name, such as "aten::add" or "Memcpy DtoD"."""
    is_cpp = name.startswith("void ") or bool(re.search(r"::.*[<(]", name))
    if not (is_cpp or re.match(r"sm\d|cutlass|cudnn_|nvjet|(ampere|volta|turing)_|fmha", name)):
        return name
    words = _NAME.findall(name.removeprefix("void ").replace("(anonymous namespace)::", ""))
    own = next((word for word in words if not _WRAPPER.fullmatch(word)), None)
    if own is None:
        return name
    job = next((job for job, clue in _JOBS.items() if re.search(clue, f"{words[0]} {own}")), None)
    own = _PADDING.sub("", own) or own
    return f"{job}: {own}" if job else own
