"""Finds out what this machine can do, and what is missing."""
