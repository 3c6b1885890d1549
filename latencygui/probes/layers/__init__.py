"""Shows where one call's time and memory go, layer by layer."""
