"""Owns a measurement from start to end, with neither Qt nor torch."""
