"""Recommendations with no server and no model: each peer answers others from an obfuscated copy of its profile."""
