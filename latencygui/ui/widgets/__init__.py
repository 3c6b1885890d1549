"""Holds the building blocks that pages, dialogs and the probes' tabs share."""
