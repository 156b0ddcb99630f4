# Each target installs what it needs into a local virtual environment.
# `make test PYTHON=python3.13` chooses the interpreter, which gets an environment of its own.
ifeq ($(origin PYTHON),undefined)
PYTHON := python3
VENV ?= .venv
else
VENV ?= .venv-$(shell $(PYTHON) -c 'import platform; print(platform.python_version())')
endif
PYTEST_FLAGS ?= -n 2

BIN := $(VENV)/bin

.PHONY: help test test-all paths demo fuzz bench lint

help:
	@echo "make demo      fit a Gaussian mixture with a native gradient"
	@echo "make test      run the tests; those of PyTorch, JAX and Dask only where they are installed"
	@echo "make test-all  run every corpus case, program and rule sample, natively too"
	@echo "make paths     rewrite the paths that they state, and the table of functions"
	@echo "make lint      check style and types"
	@echo "make fuzz      run the differential fuzzer at length (FLAGS=...)"
	@echo "make bench     run the benchmarks (FLAGS=... for the table, EXTRAS=, JOBS= and FUNCTIONS= for the rest)"

test: $(VENV)/.has-test
	ADCOMPILER_DEBUG=1 $(BIN)/python -m pytest $(PYTEST_FLAGS) $(FLAGS)

test-all: $(VENV)/.has-test
	ADCOMPILER_DEBUG=1 $(BIN)/python -m pytest $(PYTEST_FLAGS) --share all $(FLAGS)

paths: $(VENV)/.has-test
	ADCOMPILER_DEBUG=1 $(BIN)/python -m pytest $(PYTEST_FLAGS) --share all --restate -m states $(FLAGS)
	$(BIN)/python docs/functions.py

demo: $(VENV)/.has-package
	$(BIN)/python examples/gmm/fit.py

fuzz: $(VENV)/.has-test
	ADCOMPILER_DEBUG=1 $(BIN)/python tests/fuzz/run.py $(FLAGS)

bench: $(VENV)/.has-bench
	$(BIN)/python examples/benchmarks/run.py $(FLAGS)
	$(BIN)/python examples/benchmarks/extras.py $(EXTRAS)
	$(BIN)/python examples/benchmarks/solvers.py $(JOBS)
	$(BIN)/python examples/benchmarks/lines.py tests/programs
	$(BIN)/python examples/benchmarks/sweep.py $(FUNCTIONS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
