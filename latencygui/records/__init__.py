"""Holds the plain data that every other package shares. Importing it loads no numpy."""
