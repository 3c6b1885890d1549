"""Builds models whose random weights give outputs that can be checked.

torchvision's own give ViT an output of zeros, and MobileNetV3 one of 1e-10, which no half precision
can hold.
"""

import torch
import torchvision
from torch import nn


def vit() -> tuple[nn.Module, torch.Tensor]:
    model = torchvision.models.vit_b_16()
    nn.init.normal_(model.heads.head.weight, std=0.02)
    return model, torch.randn(1, 3, 224, 224)


def mobilenet() -> tuple[nn.Module, torch.Tensor]:
    model = torchvision.models.mobilenet_v3_large()
    for part in model.modules():
        if isinstance(part, nn.Conv2d):
            nn.init.normal_(part.weight, std=1.2 / part.weight[0].numel() ** 0.5)
    return model, torch.randn(1, 3, 224, 224)
