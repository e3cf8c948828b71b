PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
SHARED ?= ../shared
# Parties that wait for each other, and so are tested while nothing else runs.
WITH_DEADLINES := $(wildcard tests/federated/test_*client.py tests/federated/test_*deployment.py) \
	tests/federated/test_pollster.py tests/federated/test_resuming.py tests/peer/test_network.py

.PHONY: demo test benchmark accuracy choices deep federated risk audit synth compare serving reading scale doors shop browser pins

demo: .venv/has-hushrec
	$(BIN)/hushrec demo

test: .venv/has-test browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile $(addprefix --ignore ,$(WITH_DEADLINES))
	$(BIN)/pytest -q $(WITH_DEADLINES)

benchmark: .venv/has-benchmark
	$(BIN)/python benchmarks/speed.py $(SHARED)/data/raw
	$(BIN)/python benchmarks/peer_speed.py $(SHARED)/data/raw
	$(BIN)/python benchmarks/encryption.py
	THP_MEM_ALLOC_ENABLE=1 $(BIN)/python benchmarks/private_steps.py

accuracy: .venv/has-test
	$(BIN)/python benchmarks/accuracy.py $(SHARED)/tasks.py $(OPTIONS)

choices: .venv/has-test
	$(BIN)/python benchmarks/choices.py $(SHARED)/tasks.py $(OPTIONS)

deep: .venv/has-test
	$(BIN)/python benchmarks/deep.py $(SHARED)/tasks.py $(OPTIONS)

federated: .venv/has-test .venv-flower/has-flower
	$(BIN)/python benchmarks/federated.py $(SHARED)/tasks.py .venv-flower/bin/python $(OPTIONS)

risk: .venv/has-test
	$(BIN)/python benchmarks/risk.py $(SHARED)/data/raw

audit: .venv/has-test
	$(BIN)/python benchmarks/audit.py $(SHARED)/data/raw $(OPTIONS)

synth: .venv/has-benchmark
	$(BIN)/python benchmarks/synth.py $(SHARED)/tasks.py $(OPTIONS)

compare: .venv/has-test
	$(BIN)/python benchmarks/compare.py $(SHARED)/data/raw $(OPTIONS)

reading: .venv/has-hushrec
	$(BIN)/python benchmarks/reading.py $(OPTIONS)

scale: .venv/has-benchmark
	$(BIN)/python benchmarks/scale.py $(OPTIONS)

doors: .venv/has-benchmark
	$(BIN)/python benchmarks/doors.py $(SHARED)/data/raw $(OPTIONS)

shop: .venv/has-hushrec
	$(BIN)/python benchmarks/shop.py $(SHARED)/data/raw $(OPTIONS)

# It needs wrk on the PATH.
serving: .venv/has-benchmark
	$(BIN)/python benchmarks/serving.py $(SHARED)/data/raw

# The pages' tests need Chromium, and are skipped without it. Root on Debian gets it here.
browser:
	if ! command -v chromium && command -v apt-get && [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; fi

# Pin the newest versions that fit pyproject.toml.
pins:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/python -m pip install --quiet --editable '.[test,benchmark]'
	.venv-pins/bin/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
	rm -r .venv-pins

.venv/has-hushrec: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

# Flower's own pins conflict with ours.
.venv-flower/has-flower:
	$(PYTHON) -m venv .venv-flower
	.venv-flower/bin/python -m pip install --quiet flwr==1.42.0
	touch $@

.venv/has-%: .venv/has-hushrec
	$(INSTALL) '.[$*]'
	touch $@
