"""Each timer's stop is labelled with its verdict. One that is too low encloses the whole model."""

import timeit
from datetime import datetime
from time import perf_counter

import cv2
import torch
from workload import model, print_reference, x

wait, side, meter = torch.cuda.synchronize, torch.cuda.Stream(), cv2.TickMeter()
start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
with torch.cuda.stream(side):
    model(x)
wait()
timeit.timeit(lambda: model(x), number=5)  # too-low: timeit

for _ in range(5):
    wait()
    began = datetime.now()
    model(x)
    spent = datetime.now() - began  # too-low: datetime

    wait()
    tick = cv2.getTickCount()
    model(x)
    fps = cv2.getTickFrequency() / (cv2.getTickCount() - tick)  # too-low: ticks

    wait()
    meter.start()
    model(x)
    meter.stop()  # too-low: meter

    start.record()
    model(x)
    stop.record()  # sound: events
    wait()
    start.elapsed_time(stop)

    start.record()
    with torch.cuda.stream(side):
        model(x)
    stop.record()  # too-low: events beside the work
    wait()
    start.elapsed_time(stop)

    start.record()
    with torch.cuda.stream(side):
        model(x)
    torch.cuda.current_stream().wait_stream(side)
    stop.record()  # sound: events that wait for the work
    wait()
    start.elapsed_time(stop)

    a = perf_counter()
    results = (model(each) for each in [x])
    spent = perf_counter() - a  # too-low: generator
    list(results)

    wait()
    a = perf_counter()
    scores = model(x)[0, 0, 0]
    b = perf_counter()
    kept = scores[scores > 0]
    c = perf_counter()  # too-high: mask
    spent = c - b

    a = perf_counter()
    scores = model(x)
    spent = perf_counter() - a  # too-low: before the next wait

wait()
readings = []
for _ in range(4):
    a = perf_counter()
    torch.fft.fft(x[0, 0, :8, :99])  # Its first call loads a library and makes a plan.
    wait()
    readings.append(perf_counter() - a)  # sound: first call
print("mean", sum(readings) / len(readings))
print_reference()
