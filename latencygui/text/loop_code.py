"""Writes a run's loop as a script that needs nothing of ours."""

import textwrap
from collections.abc import Iterator

from latencygui.records.finishing import FINISH_CODE
from latencygui.records.recording import Conditions

_FIRST_TENSOR = """\
def first_tensor(value):
    if isinstance(value, torch.Tensor):
        return value
    if not isinstance(value, (list, tuple)):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return next((t for t in map(first_tensor, value) if t is not None), None)
"""

_COPY_OF = """\
import copy

def copy_of(*args, **kwargs):  # since the model changes its input
    return copy.deepcopy((args, kwargs))
"""


def loop_code(conditions: Conditions, iterations: int = 100) -> str:
    # cpu-queue is ours alone, so its script is the one that it imitates.
    device = "cuda" if conditions.device.emulated else conditions.device.id
    module = f"torch.{device.partition(':')[0]}"
    has_events = conditions.is_on("cuda_events")
    lines = [
        *_setup_lines(conditions, device, module),
        "times, events = [], []" if has_events else "times = []",
        f"with torch.{'enable_grad' if conditions.settings.grad else 'no_grad'}():",
        f"    for i in range({iterations}):",
        textwrap.indent("\n".join(_iteration_lines(conditions, module)), " " * 8),
        "",
    ]
    if has_events and not conditions.is_on("synchronize"):
        lines.append(f"{module}.synchronize()")
        lines.append("events = [start.elapsed_time(end) for start, end in events]")
    if has_events:
        lines.append("for t, event_ms in zip(times, events):")
        lines.append('    print(f"stopwatch {t * 1e3:.4f} ms, events {event_ms:.4f} ms")')
    else:
        lines += ["for t in times:", '    print(f"stopwatch {t * 1e3:.4f} ms")']
    return "\n".join(lines) + "\n"


def _setup_lines(conditions: Conditions, device: str, module: str) -> Iterator[str]:
    settings, workload = conditions.settings, conditions.workload
    yield "import time\nimport torch\n"
    if conditions.device.emulated:
        yield "# cpu-queue emulates this loop. The script itself needs a GPU."
    yield f"device = torch.device({device!r})"
    if device.partition(":")[2] not in ("", "0"):
        yield f"{module}.set_device(device)"
    if conditions.is_on("cudnn_benchmark"):
        yield "torch.backends.cudnn.benchmark = True"
    if device == "cpu" and settings.threads:
        yield f"torch.set_num_threads({settings.threads})"
    yield workload.setup_code.rstrip() + "\n"
    if settings.read_output:
        yield _FIRST_TENSOR
    if workload.returns_unfinished:
        yield FINISH_CODE
    if workload.changed_inputs:
        yield _COPY_OF
    if conditions.is_on("cuda_events"):
        yield f"stream = {module}.current_stream()"
        yield f"def event():\n    return {module}.Event(enable_timing=True)\n"
        # A synchronized loop can reuse its events, and so keeps their making off the stopwatch.
        if conditions.is_on("synchronize"):
            yield "start, end = event(), event()"


def _iteration_lines(conditions: Conditions, module: str) -> Iterator[str]:
    settings, workload = conditions.settings, conditions.workload
    if workload.next_input_code:
        yield workload.next_input_code
    if workload.changed_inputs:
        yield f"args, kwargs = copy_of({workload.arguments_code})"
    synchronize, has_events = conditions.is_on("synchronize"), conditions.is_on("cuda_events")
    call = workload.call_code("*args, **kwargs" if workload.changed_inputs else None)
    timed = ["t0 = time.perf_counter()", f"y = {call}"]
    stop, wait = "t1 = time.perf_counter()", f"{module}.synchronize()"
    if not synchronize:
        timed.append(stop)
    if has_events:
        timed = ["start.record(stream)", *timed, "end.record(stream)"]
    if synchronize:
        timed = [wait, *timed, wait, stop]
    elif has_events:
        yield "start, end = event(), event()"
    yield from timed
    yield "times.append(t1 - t0)"
    if has_events:
        yield f"events.append({'start.elapsed_time(end)' if synchronize else '(start, end)'})"
    if settings.read_output:
        yield "first_tensor(y).flatten()[:1].tolist()"
    if conditions.is_on("empty_cache"):
        yield f"{module}.empty_cache()"
    if settings.feedback:
        yield f"{workload.feedback_target_code} = y"
    if settings.idle_ms:
        yield f"time.sleep({settings.idle_ms / 1e3!r})"
