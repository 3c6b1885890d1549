"""Holds the main window with its commands, and opening, saving and exporting."""
