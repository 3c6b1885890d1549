"""Defines what passes between the engine and a worker: messages, samples and a pulse."""
