"""Holds the guided lessons, and the bar that leads through them."""
