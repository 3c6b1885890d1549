"""Words and layout that every view shares."""
