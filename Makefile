PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint deploy/constraints.txt

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/kellybot demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv/peer/installed
	$(BIN)/python -m tests.studies.benchmarks --peer .venv/peer/bin/python $(ARGS)

.venv/installed: pyproject.toml deploy/constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable ".[dev,dask,postgres]"
	touch $@

.venv/peer/installed: Makefile
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/python -m pip install --quiet vectorbt==1.2.2 bt==1.4.1 polars-backtest==0.1.7 pyarrow
	touch $@
