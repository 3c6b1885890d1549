"""Measures latency, throughput and memory over a range of values."""
