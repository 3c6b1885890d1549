"""Guesses, makes, resizes and writes out a model's inputs."""
