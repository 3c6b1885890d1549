from pathlib import Path

import torch
from planted_delays import Plain

NETWORKS = Path(__file__).with_name("planted_delays.py")


def saved_weights(folder):
    path = folder / "net's weights.pth"
    torch.save(Plain().state_dict(), path)
    return path


def model_words(folder, name):
    return [saved_weights(folder), "--arch", f"{NETWORKS}:{name}", "--input", "1x3x8x8"]
