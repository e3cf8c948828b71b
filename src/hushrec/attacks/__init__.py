"""Known attacks, kept to check that they fail on what hushrec lets out."""
