"""Defaults that the command line shows, kept apart so that `--help` imports nothing heavy."""

DELTA = 1e-7
MODEL = "topn"
TRUST = "central"
ENCODING = "utf-8"
LIST_LENGTH = 10
SPLIT = "person"
EVALUATED_LENGTH = 20
