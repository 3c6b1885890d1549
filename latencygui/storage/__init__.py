"""The recording file and the exports."""
