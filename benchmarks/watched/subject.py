"""Makes a burst of passes whenever a line comes through one pipe, and writes its time to another.

The second time is that of a copy of the same code, which no tool marks.

subject.py WORKLOAD DEVICE FOLDER
"""

import builtins
import inspect
import random
import sys
import time
from pathlib import Path

import torch
import torchvision

profile = getattr(builtins, "profile", lambda function: function)  # kernprof puts it there.
workload, device, folder = sys.argv[1:]
wait = torch.cuda.synchronize if device == "cuda" else lambda: None


@profile
def launch_bound(passes: int) -> None:
    for _ in range(passes):  # the pass of launch-bound
        x = frame.to(device)
        x = x / 255
        scores = model(x)
        best = scores.argmax()
        best.item()


@profile
def python_loop(passes: int) -> None:
    for _ in range(passes):  # the pass of python-loop
        total = 0
        for number in range(1_000_000):
            total += number * number


@profile
def mask(passes: int) -> None:
    for _ in range(passes):  # the pass of mask
        scores = model(frame)[0]  # the cause
        scores[scores > 0]


if workload == "mask":
    model = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(4)]).to(device)
    frame, burst, passes = torch.randn(4096, 4096, device=device), mask, 20
elif workload == "python-loop":
    burst, passes = python_loop, 1
else:
    name, size = ("resnet18", 224) if device == "cuda" else ("squeezenet1_1", 32)
    model = torchvision.models.get_model(name).to(device).eval()
    frame, burst, passes = torch.rand(1, 3, size, size), launch_bound, 50

source = inspect.getsource(burst).replace("@profile\n", "")
exec(source.replace(burst.__name__, "unmarked"))
bursts = [burst, globals()["unmarked"]]

with Path(folder, "go").open() as go, Path(folder, "done").open("w") as done, torch.no_grad():
    while go.readline():
        times_ms = {}
        for each in random.sample(bursts, 2):
            began = time.perf_counter()
            each(passes)
            wait()
            times_ms[each] = (time.perf_counter() - began) / passes * 1e3
        print(*map(times_ms.get, bursts), file=done, flush=True)
