"""Follows work that has not run when a clock stops: generators, coroutines and futures."""
