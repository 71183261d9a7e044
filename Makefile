PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Three workers keep two cores busy while one waits for a server. The tests' conftest.py sets the order.
ENGINE_TESTS := tests/real/engines --numprocesses=3 --dist=loadgroup --no-loadscope-reorder
# The tests start hundreds of processes, and without bytecode each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install install-dev install-engines demo demo-live test test-engines test-engines-all test-clients lint generated

help: ## List the targets.
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

install: $(VENV)/.installed ## Install roofline-mcp into .venv.

install-dev: $(VENV)/.installed-dev ## The same, with the test tools.

install-engines: $(VENV)/.installed-dev ## Install ahead of time what test-engines needs.
	$(BIN)/python -m tests.real.engines.prepare

demo: $(VENV)/.installed ## Show the whole loop on a bundled stand-in backend.
	@$(BIN)/roofline-mcp demo

demo-live: $(VENV)/.installed-dev ## Show it on a real engine and model.
	@$(BIN)/python -m tests.real.engines.demo_live

test: $(VENV)/.installed-dev ## Run the tests that need no network or engine.
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

test-engines: $(VENV)/.installed-dev ## Install the real engines and test against them.
	$(BIN)/pytest $(ENGINE_TESTS) -m "not slow"

test-engines-all: $(VENV)/.installed-dev ## The same, with the slow cases.
	$(BIN)/pytest $(ENGINE_TESTS)

test-clients: $(VENV)/.installed-dev ## Install the real coding clients and test with them.
	$(BIN)/pytest tests/real/clients

lint: $(VENV)/.installed-dev ## Run ruff and strict mypy.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

generated: $(VENV)/.installed ## Rewrite the schema snapshots and the generated pages.
	$(BIN)/python -m roofline_mcp.operations.schemas
	$(BIN)/python -m roofline_mcp.maintenance --offline
	$(BIN)/python -m roofline_mcp.catalog.causes > docs/causes.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Name one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing roofline-mcp into $(VENV); this happens once."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing roofline-mcp and its test tools into $(VENV); this happens once."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed
