"""Each timer's stop is labelled with the verdicts that would be true of it."""

from time import perf_counter as clock
from time import sleep

launched = clock()

import torch  # noqa: E402
from workload import model, print_reference, unseen, x  # noqa: E402

model(x)
total = clock() - launched  # sound: began before torch was imported

torch.cuda.synchronize()
start = clock()
model(x)
elapsed = clock() - start  # too-low: once

for _ in range(5):
    model(x)
    model(x)
    start = clock()
    sleep(0.003)
    elapsed = clock() - start  # sound: host work beside a busy GPU
    torch.cuda.synchronize()

for _ in range(5):
    model(x)
    start = clock()
    sleep(0.05)
    torch.ones(8).cuda()
    elapsed = clock() - start  # unknown: host work that outlasts the queue

for _ in range(9):
    y = model(x)
    start = clock()
    y[0, 0, 0, 0].item()
    elapsed = clock() - start  # too-high: item

small = torch.ones(8, device="cuda")
for _ in range(50):
    start = clock()
    for _ in range(50):
        small.add_(1)
    elapsed = clock() - start  # sound: launch-bound

side = torch.cuda.Stream()
for _ in range(7):
    torch.cuda.synchronize()
    start = clock()
    with torch.cuda.stream(side):
        model(x)
    torch.cuda.current_stream().synchronize()
    elapsed = clock() - start  # too-low: side stream

for _ in range(3):
    torch.cuda.synchronize()
    start = clock()
    with torch.cuda.stream(side):
        model(x)
    model(x)
    elapsed = clock() - start  # unknown: two streams

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    start = clock()
    model(x)
    sleep(0.25)
    elapsed = clock() - start  # unknown: captured
for _ in range(5):
    start = clock()
    graph.replay()
    elapsed = clock() - start  # too-low: replay
    torch.cuda.synchronize()


@torch.compile(backend="eager", fullgraph=True)
def compiled(y):
    return model(y.to(torch.float32).cuda()).cpu()


compiled(x)
for _ in range(5):
    start = clock()
    compiled(x)
    elapsed = clock() - start  # sound: compiled, and ends in a copy

print_reference()
began = unseen()
for _ in range(100):
    clock()
print("µs a reading", (unseen() - began) * 1e4)
torch.cuda._sleep(1_000_000_000)
for _ in range(5000):
    clock()
print("still queued", not torch.cuda.current_stream().query())
