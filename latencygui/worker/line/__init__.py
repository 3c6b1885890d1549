"""Runs the script of a `FILE.py:LINE` until that line calls a module, and stops it there.

The call never returns: the worker does the rest of its life's work inside it, on the script's
thread. So no `except`, `finally` or exit code of the script runs, which might save untrained
weights over trained ones. torch is imported by the script, which may set its variables first.
"""
