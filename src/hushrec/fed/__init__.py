"""Federated training for real: the server, mergers and devices as processes, with their stored state."""
