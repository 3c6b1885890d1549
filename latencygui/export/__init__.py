"""Writes a recording as a terminal table, CSV, JSON, HTML, Markdown or arrays.

A format for people renders the blocks of `outline`. A file also needs its `FileKind`, a flag in
cli/arguments.py, and its place in `OUTPUTS` and `write_files` of cli/output.py.
"""
