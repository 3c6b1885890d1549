"""A run's loop as a script that needs nothing of ours."""

import textwrap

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
    settings, workload, device = conditions.settings, conditions.workload, conditions.device
    # cpu-queue is ours alone, so its script is the one that it imitates.
    target = "cuda" if device.emulated else device.id
    module = f"torch.{target.partition(':')[0]}"
    on = conditions.is_on
    synchronize = [f"{module}.synchronize()"] * on("synchronize")

    head = ["import time", "import torch", ""]
    if device.emulated:
        head.append("# cpu-queue emulates this loop. The script itself needs a GPU.")
    head.append(f"device = torch.device({target!r})")
    if target.partition(":")[2] not in ("", "0"):
        head.append(f"{module}.set_device(device)")
    if on("cudnn_benchmark"):
        head.append("torch.backends.cudnn.benchmark = True")
    if target == "cpu" and settings.threads:
        head.append(f"torch.set_num_threads({settings.threads})")
    head += [workload.setup_code.rstrip(), ""]
    if settings.read_output:
        head.append(_FIRST_TENSOR)

    body = [workload.next_input_code] if workload.next_input_code else []
    if workload.returns_unfinished:
        head.append(FINISH_CODE)
    call = workload.call_code()
    if workload.changed_inputs:
        head.append(_COPY_OF)
        body.append(f"args, kwargs = copy_of({workload.arguments_code})")
        call = workload.call_code("*args, **kwargs")
    if on("cuda_events"):
        head.append(f"stream = {module}.current_stream()")
        head.append(f"def event():\n    return {module}.Event(enable_timing=True)\n")
        # A synchronized loop can reuse its events, and so keeps their making off the stopwatch.
        (head if synchronize else body).append("start, end = event(), event()")
    body += synchronize
    body += ["start.record(stream)"] * on("cuda_events")
    body += ["t0 = time.perf_counter()", f"y = {call}"]
    end_event, stop = ["end.record(stream)"] * on("cuda_events"), ["t1 = time.perf_counter()"]
    body += end_event + synchronize + stop if synchronize else stop + end_event
    body.append("times.append(t1 - t0)")
    if on("cuda_events"):
        body.append(
            f"events.append({'start.elapsed_time(end)' if synchronize else '(start, end)'})"
        )
    body += ["first_tensor(y).flatten()[:1].tolist()"] * settings.read_output
    body += [f"{module}.empty_cache()"] * on("empty_cache")
    body += [f"{workload.feedback_target_code} = y"] * bool(settings.feedback)
    if settings.idle_ms:
        body.append(f"time.sleep({settings.idle_ms / 1e3!r})")

    loop = [
        "times, events = [], []" if on("cuda_events") else "times = []",
        f"with torch.{'enable_grad' if settings.grad else 'no_grad'}():",
        f"    for i in range({iterations}):",
        textwrap.indent("\n".join(body), " " * 8),
        "",
    ]
    if on("cuda_events") and not synchronize:
        loop.append(f"{module}.synchronize()")
        loop.append("events = [start.elapsed_time(end) for start, end in events]")
    if on("cuda_events"):
        loop += [
            "for t, event_ms in zip(times, events):",
            '    print(f"stopwatch {t * 1e3:.4f} ms, events {event_ms:.4f} ms")',
        ]
    else:
        loop += ["for t in times:", '    print(f"stopwatch {t * 1e3:.4f} ms")']
    return "\n".join([*head, *loop, ""])
