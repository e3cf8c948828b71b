"""The models: for each, its queries, its rounds and its scoring; and the model file."""
