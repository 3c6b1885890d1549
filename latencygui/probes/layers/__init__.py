"""Layers: time and memory by layer."""
