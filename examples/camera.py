"""Finds a target in the frames of a made-up camera, more slowly than it has to.

docs/tutorial.md finds out why, and speeds it up. It needs only torch.
"""

import time

import torch
from torch import nn


def block(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False),
        nn.BatchNorm2d(inputs),
        nn.ReLU(),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class Spotter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 3, stride=2, padding=1)
        self.pool = nn.MaxPool2d(3, stride=1, padding=1)
        self.body = nn.Sequential(block(32, 64, 2), block(64, 128, 2), block(128, 128, 1))
        self.head = nn.Conv2d(128, 1, 1, bias=False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(self.pool(self.stem(image))))


def read_frame() -> torch.Tensor:
    return torch.randint(256, (1, 3, 192, 256), dtype=torch.uint8)


torch.set_num_threads(1)  # One thread keeps the figures steady while other programs run.
torch.manual_seed(0)
model = Spotter().eval()

start = time.perf_counter()
for _ in range(200):
    frame = read_frame()
    image = frame / 255
    scores = model(image)
    target = scores.argmax().item()
print(f"{200 / (time.perf_counter() - start):.0f} frames a second")
