"""Starts and ends whatever runs a worker: a process, or a thread of this one."""
