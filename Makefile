PYTHON ?= python3
BIN := .venv/bin
# As pip does on installing: Python may be set not to, and the tests start many processes.
BYTECODE := $(PYTHON) -m compileall -q _canopy canopy machine programs

.PHONY: demo test lint bench

demo: .venv/runtime.stamp
	@$(BIN)/canopy compare cg --lattice 16x16x16x32 --nodes 512 --precision single

test: .venv/dev.stamp
	@$(BYTECODE)
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ROWS="hopping jacobi"` runs some; `ROWS=all` adds the long checks.
# GRID, MILC, MILC_FLOW and BEFORE name peers that are not installed here: see docs/internals/speed.md.
bench: .venv/bench.stamp
	@$(BYTECODE)
	.venv/bench/bin/python -m tests.benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@ .venv/runtime.stamp

# The peers cap NumPy's version, so they get an environment of their own.
.venv/bench.stamp: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/bench
	.venv/bench/bin/python -m pip install --quiet --editable ".[bench]"
	@touch $@
