"""Holds the timed loop, which makes every sample, and what watches it."""
