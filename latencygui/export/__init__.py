"""Writes a recording as CSV, JSON, HTML or Markdown."""
