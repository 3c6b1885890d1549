"""Holds the commands that run in a terminal, with no window."""
