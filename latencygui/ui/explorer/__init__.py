"""Holds the Latency tab. `page.py` joins its parts."""
