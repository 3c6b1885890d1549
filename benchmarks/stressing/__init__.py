"""The parts of benchmarks/stress.py."""
