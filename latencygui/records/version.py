"""Holds the version, in a file of its own so that every package can import it."""

VERSION = "0.1.0"
