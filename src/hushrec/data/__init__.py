"""Logs, ids, catalogues and blocks of people."""
