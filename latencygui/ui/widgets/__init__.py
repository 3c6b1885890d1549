"""Building blocks that pages and tabs share."""
