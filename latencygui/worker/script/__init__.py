"""Runs a script of the user's as Python would. It imports neither torch nor numpy."""
