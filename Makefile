PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
SHARED ?= ../shared

.PHONY: demo test benchmark accuracy pins

demo: .venv/has-hushrec
	$(BIN)/hushrec demo

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q

benchmark: .venv/has-benchmark
	$(BIN)/python benchmarks/speed.py $(SHARED)/data/raw

accuracy: .venv/has-test
	$(BIN)/python benchmarks/accuracy.py $(SHARED)/tasks.py $(OPTIONS)

# Pin the newest versions that fit pyproject.toml.
pins:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/python -m pip install --quiet --editable '.[test,benchmark]'
	.venv-pins/bin/python -m pip freeze --exclude-editable > constraints.txt
	rm -r .venv-pins

.venv/has-hushrec: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/has-%: .venv/has-hushrec
	$(INSTALL) '.[$*]'
	touch $@
