"""The Cold start tab."""
