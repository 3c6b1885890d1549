"""Calls and times a model, for the timed loop and for every probe."""
