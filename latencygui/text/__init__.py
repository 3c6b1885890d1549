"""Holds the words and layout that every view shares."""
