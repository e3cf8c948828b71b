"""Run a model's rounds. Each module is one answer to who holds the histories and who adds the noise."""
