"""Cold start: from launch to first result, phase by phase."""
