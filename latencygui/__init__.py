"""See how long a PyTorch model really takes, and why your stopwatch said otherwise."""

__version__ = "0.1.0"
