"""Finds the network that a set of weights belongs to."""
