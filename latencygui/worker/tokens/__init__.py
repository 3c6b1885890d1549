"""Times the tokens of transformers' own `generate()`. Nothing here imports torch."""
