"""Split a log and score models on it. These measurements read raw data and are not private."""
