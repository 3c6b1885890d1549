"""Tune tries speed-ups, and checks their outputs."""
