"""Makes a model of the call that was caught at a `FILE.py:LINE`, and says how it is called."""

from collections.abc import Iterator

import torch

from latencygui.records.errors import Failure
from latencygui.records.source import Source
from latencygui.worker.runtimes.torch import caught_call
from latencygui.worker.runtimes.torch.built import Built, ScriptState
from latencygui.worker.runtimes.torch.caught_call import CaughtCall
from latencygui.worker.runtimes.torch.failures import listed
from latencygui.worker.runtimes.torch.inputs.arguments import dtype_name
from latencygui.worker.runtimes.torch.placement import held_modules
from latencygui.worker.runtimes.torch.script_line_code import steps_to_call


def build_caught(source: Source) -> Built:
    if (found := caught_call.kept()) is None:
        text = f"{source.title()} needs a process of its own, since its script is stopped for good."
        raise Failure("usage", f"{text} Leave out --in-process.")
    call, origin = found
    steps, modes = steps_to_call(call, origin), call.modes
    return Built(
        getattr(call.module, call.method) if call.method else call.module,
        call.kind,
        steps.imports + steps.construct,
        notes=[*_notes(call, origin.line), *origin.notes],
        own_inputs=call.inputs,
        input_origin=f"from line {origin.line}",
        steps=steps,
        script=ScriptState(
            origin.first_folder,
            modes.grad,
            modes.inference,
            modes.cudnn_benchmark,
            modes.threads,
            call.has_run,
        ),
    )


def _notes(call: CaughtCall, line: int) -> Iterator[str]:
    name = f"{call.variable} ({call.kind})" if call.variable not in ("", call.kind) else call.kind
    yield f"Line {line} calls {name} {', '.join(_manner(call))}."
    if not call.variable:
        yield "Only its first call from that line is timed, and none of the code around it."
    if call.passed_over:
        others = listed(call.passed_over)
        yield f"It also calls {others}; only the one with the most weights is timed."
    if call.modes.grad:
        yield "The backward pass is not timed."
    if call.has_run:
        yield "The script had called it already, so the first call here is not its very first."
    if call.is_inside_compiled:
        yield (
            "The script compiles the code around this line, and this module is timed without "
            "that. To time the compiled code, name the line that calls it."
        )


def _manner(call: CaughtCall) -> Iterator[str]:
    modes = call.modes
    parts = [part for root in held_modules(call.module).values() for part in root.modules()]
    if training := {getattr(part, "training", False) for part in parts}:
        mode = "in train mode" if any(training) else "in eval mode"
        yield f"partly {mode}" if len(training) > 1 else mode
    if modes.inference:
        yield "under inference_mode"
    else:
        yield "with gradients" if modes.grad else "without gradients"
    for kind, dtype in modes.autocast.items():
        casts = "once" if modes.keeps_casts else "in every call"
        yield f"under autocast to {dtype_name(dtype)} on {kind} (which casts the weights {casts})"
    if torch.cuda.is_initialized() and _allows_tf32():
        yield "with TF32 for matrix products"


def _allows_tf32() -> bool:
    # Once torch 2.9's fp32_precision is set, the older switch cannot be read.
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")
