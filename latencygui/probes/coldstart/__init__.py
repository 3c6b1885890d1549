"""Times a cold start, from launch to first result. See docs/method/coldstart.md."""
