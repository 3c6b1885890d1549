"""Reads checkpoints, running their code only with consent. `readers.py` lists the formats."""
