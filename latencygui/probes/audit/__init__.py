"""Runs an unchanged script and checks its own stopwatches. docs/audit.md has the method."""
