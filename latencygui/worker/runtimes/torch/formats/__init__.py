"""Reads checkpoint files and folders, running their code only with consent."""
