PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
PYTEST := $(BIN)/pytest -q --numprocesses auto --maxprocesses 4

.PHONY: install quickstart test pytest test-slow lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable ".[dev]"
	@# On every core, where pip would use one. Some libraries ship files for other Pythons.
	-$(BIN)/python -m compileall -qq -j 0 .venv/lib
	touch $@

# To replace an earlier run: make quickstart ARGS=overwrite=true
quickstart: install
	$(BIN)/python train.py experiment=quickstart $(ARGS)
	$(BIN)/python evaluate.py experiment=quickstart checkpoint=outputs/quickstart/model

test: lint pytest

pytest: install
	$(PYTEST) -m "not slow"

# More processes, launchers and losses, for changes to training, ranks or the benchmarks.
test-slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The options: make bench ARGS=--help
bench: install
	$(BIN)/python -m benchmarks $(ARGS)
