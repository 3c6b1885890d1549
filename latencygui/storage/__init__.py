"""Writes and reads recordings, and guards every file that we write."""
