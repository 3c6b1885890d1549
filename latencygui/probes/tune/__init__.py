"""Tries speed-ups, and checks their outputs."""
