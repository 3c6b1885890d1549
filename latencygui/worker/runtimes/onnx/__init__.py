"""Runs a `.onnx` file, or a torch model's export, in ONNX Runtime.

To the rest of the worker a session is a function of tensors, so every loop can time it.
"""
