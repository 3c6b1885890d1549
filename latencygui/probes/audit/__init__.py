"""Audit: checks a script's own stopwatches."""
