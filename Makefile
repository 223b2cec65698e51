PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs check-install bench

install: .venv/installed

demo: install
	$(BIN)/paperdesk demo

# Tests start hundreds of processes, and Python may be set to keep no bytecode of its own accord.
test: install
	$(BIN)/python -m compileall -q paperdesk
	$(BIN)/pytest -q -n auto --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m docs.api_reference

# Two clean installs of the last commit, from a wheel and from a git address. Each downloads every library.
check-install:
	$(PYTHON) -m tests.installed

bench: install
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
