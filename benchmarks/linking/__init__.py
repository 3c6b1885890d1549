"""Builds another machine on this one, for the tests and the benchmark of --via."""
