"""Runs on another machine, where it starts workers and forwards what they say and measure."""
