"""A trained model over HTTP. Histories live in memory, for as long as their request does."""
