"""Compare: models or settings in interleaved rounds."""
