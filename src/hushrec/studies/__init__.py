"""Experiments on raw data that join the other packages. Their figures are not private."""
