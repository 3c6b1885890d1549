"""Draws the plots. Samples go from `timeline` through `envelope` to `panes`, under `view`."""
