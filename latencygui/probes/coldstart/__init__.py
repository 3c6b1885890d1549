"""Times a cold start, from launch to first result. docs/coldstart.md has the method."""
