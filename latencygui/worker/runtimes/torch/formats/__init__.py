"""Reads checkpoints, running their code only with consent. `dispatch.py` lists the formats."""
