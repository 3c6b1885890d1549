"""The libraries that can run a model."""
