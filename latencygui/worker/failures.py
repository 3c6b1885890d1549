"""Turns an exception in a worker into a message that names the cause and the cure."""

import re
import traceback

from latencygui.protocol.watchdog import is_from_users_code
from latencygui.records.errors import Failure, one_line

# What operators say when they are handed the wrong size or type.
_WRONG_INPUT = re.compile(
    r"to have \d+ channels|shapes cannot be multiplied|is invalid for input of size"
    r"|Expected \dD|expected \dD|Wrong image (height|width)|must match the size of tensor"
    r"|size is too small|can't be greater than actual input size|should be the same"
    r"|must have the same dtype|scalar type|normalized_shape|must be equal to input_size"
    r"|forward\(\) (missing \d+ required|takes|got an unexpected)|Guard failed"
    r"|doesn't match model|Sizes of tensors must match|Dimension out of range"
    r"|Got invalid dimensions for input|Invalid rank for input|Invalid input shape"
    r"|kwarg keyword mismatch"
)
_NO_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|can't allocate memory|not enough memory|std::bad_alloc"
    r"|_STATUS_ALLOC_FAILED|size calculation overflowed|Invalid buffer size"
    r"|Failed to allocate memory",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException) -> bool:
    """Searches the whole message for a lack of memory, since TorchScript gives the cause last."""
    said = f"{type(error).__name__}: {error}"
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(said))


def is_wrong_input(error: BaseException) -> bool:
    return bool(_WRONG_INPUT.search(str(error)))


def is_our_fault(error: BaseException) -> bool:
    """Tells whether our own code failed. A device's late error or a lack of memory is not that."""
    if isinstance(error, Failure) or is_from_users_code(error):
        return False
    return not (is_out_of_memory(error) or "CUDA error" in str(error))


def explain(
    error: BaseException, calls: int | None, inputs: str = "", generates: bool = False
) -> Failure:
    """Words an error. `calls` is how many had returned in this run, or None before it began."""
    if isinstance(error, Failure):
        return error
    detail = "".join(traceback.format_exception(error))
    said = one_line(error)
    when = "before its first call" if calls is None else f"at iteration {calls}"
    lowered = said.lower()
    if is_our_fault(error):
        text = f"latencygui itself failed with {said}. Please report that, with the details."
        return Failure("worker-died", text, detail)
    if is_out_of_memory(error):
        cure = "a smaller input or float16, or gradients off"
        if generates:
            cure = (
                "a shorter prompt, fewer tokens or rows, since the cache holds them all; or float16"
            )
        text = f"The model ran out of memory {when}. Try {cure}."
    elif "device-side assert" in lowered:
        text = (
            f"The model tripped a device-side assert, noticed {when}. The usual cause is an index "
            "out of range; run it on the CPU to see which line."
        )
    elif isinstance(error, SystemExit):
        text = f"The model called sys.exit({error.code!r}) {when}. Remove that call."
    elif calls == 0 and is_wrong_input(error):
        text = f"The model rejected the input {inputs}: {said}. Give another input shape or dtype."
        return Failure("needs-input", text, detail)
    else:
        text = f"The model failed {when} with {said}"
    return Failure("model-failed", text, detail)
