"""Runs an unchanged script and checks its own stopwatches. See docs/method/audit.md."""
