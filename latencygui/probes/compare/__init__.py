"""Compares models or settings in interleaved rounds."""
