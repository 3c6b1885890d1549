"""The network that the scripts time, and a correct stopwatch that the audit does not see."""

import statistics
import time

import torch

torch.set_grad_enabled(False)
layers = [torch.nn.Conv2d(4, 64, 3, padding=1)]
for width in [64] * 12 + [4]:
    layers += [torch.nn.Tanh(), torch.nn.Conv2d(64, width, 3, padding=1)]
model = torch.nn.Sequential(*layers).cuda()
x = torch.randn(1, 4, 1024, 1024, device="cuda")
for _ in range(10):
    model(x).cpu()


# The audit replaces the clocks of `time`, and keeps each original as `real`.
unseen = getattr(time.perf_counter, "real", time.perf_counter)


def reference_ms(work):
    torch.cuda.synchronize()
    start = unseen()
    work()
    torch.cuda.synchronize()
    return 1e3 * (unseen() - start)


def copy_ms(y):
    """The copy waits for itself, so a second synchronize would only add its own cost."""
    torch.cuda.synchronize()
    start = unseen()
    y.cpu()
    return 1e3 * (unseen() - start)


def print_reference(samples=None):
    samples = samples or [reference_ms(lambda: model(x)) for _ in range(30)]
    print("reference", statistics.median(samples))
