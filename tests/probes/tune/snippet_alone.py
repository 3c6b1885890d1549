"""`python snippet_alone.py SNIPPET [feedback]`: the pasted code's latency and error, as JSON."""

import json
import statistics
import sys
import time
from pathlib import Path

import torch

code = Path(sys.argv[1]).read_text()
loading, speeding, _ = code.partition("model = speed_up(model)")
variables = {}
exec(loading if speeding else code, variables)
x = variables["x"] if "x" in variables else variables["inputs"]
with torch.no_grad():
    expected = variables["model"](x).clone()
exec(code.removeprefix(loading), variables)
model = variables["model"]
synchronize = torch.cuda.synchronize if x.is_cuda else lambda: None
times, until = [], time.perf_counter() + 1
with torch.no_grad():
    error = float((model(x) - expected).abs().max() / expected.abs().max())
    while len(times) < 20 or time.perf_counter() < until:
        synchronize()
        began = time.perf_counter()
        y = model(x)
        synchronize()
        times.append(time.perf_counter() - began)
        x = y if sys.argv[2:] else x
print(json.dumps({"latency_ms": statistics.median(times[3:]) * 1e3, "error": error}))
