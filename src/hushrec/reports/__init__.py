"""Self-contained pages and charts, from plain tables."""
