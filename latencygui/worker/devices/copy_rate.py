"""Measures how fast a device moves its own memory."""

import time

import torch

from latencygui.worker.devices.base import Device

# These are several times a last-level cache.
BYTES_ON_CPU, BYTES_ON_GPU = 128 * 2**20, 256 * 2**20
COPIES_ON_GPU = 8  # for each wait, which takes as long as a tenth of one
ROUNDS = 4


def copy_rate(device: Device) -> float:
    """Returns the bytes read and written in a second, in the best of a few large copies."""
    is_cpu = device.torch_device.type == "cpu"
    size, copies = (BYTES_ON_CPU, 1) if is_cpu else (BYTES_ON_GPU, COPIES_ON_GPU)
    source, target = torch.ones(2, size // 4, dtype=torch.float32, device=device.torch_device)
    times_s = []
    for _ in range(ROUNDS):
        device.synchronize()
        began = time.perf_counter()
        for _ in range(copies):
            target.copy_(source)
        device.synchronize()
        times_s.append(time.perf_counter() - began)
    return 2 * size * copies / min(times_s)
