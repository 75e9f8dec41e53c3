PYTHON ?= python3
BIN := .venv/bin
export DVC_NO_ANALYTICS := 1
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: setup run test test-slow test-slurm lint bench

setup: .venv/dev

# All that running needs. `setup` adds the tools for tests and lint, and the plug-ins for S3 and Slurm.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

run: .venv/installed
	$(BIN)/snakemake --cores 8 all

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup -m "not slow"

test-slow: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup -m slow

test-slurm: setup
	ACTUNE_TEST_SLURM=1 $(BIN)/python -m pytest -k slurm

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile pipeline/rules
	$(BIN)/lint-imports

.venv/peers: .venv/installed
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[peers]"
	touch $@

bench: .venv/peers
	$(BIN)/python -m benchmarks $(PARTS)
