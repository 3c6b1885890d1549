"""Loads, calls and times models, in a process that has no Qt."""
