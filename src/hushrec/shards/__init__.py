"""Logs that are too large for one machine's memory, as shards that each hold some of the people whole."""
