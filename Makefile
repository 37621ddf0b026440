PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
NAME ?= sentiment
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.ready
SLOW := tests/release tests/interop tests/browser/test_playground.py
SLOW += tests/integration/test_docs_of_load.py tests/integration/test_locustfile.py
SLOW += $(addprefix tests/containers/,test_demo_lab.py test_docs_of_compose.py test_lab_lifetime.py test_load.py)

# The tests start Python hundreds of times, and each start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help up down gate scenario scenarios fuzz load eval inspect playground test test-release lint bench pins

help: ## Show this list. NAME is a file or folder under scenarios/; ARGS adds flags
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' Makefile

up: $(READY) ## Build the image and start the lab
	@$(BIN)/wirelab up $(ARGS)

down: $(READY) ## Stop the lab, and remove what it made
	@$(BIN)/wirelab down $(ARGS)

gate: $(READY) ## Run the release gate on the server NAME: its contract, scenarios, check, fuzz and load
	@$(BIN)/wirelab gate "$(NAME)" $(ARGS)

scenario: $(READY) ## Run scenarios/NAME on every transport and both eras
	@$(BIN)/wirelab run "scenarios/$(NAME)" $(ARGS)

scenarios: $(READY) ## Run every scenario
	@$(BIN)/wirelab run scenarios $(ARGS)

fuzz: $(READY) ## Look for bugs in the tools of the server NAME, starting from scenarios/NAME
	@$(BIN)/wirelab fuzz "$(NAME)" --tools all $(if $(wildcard scenarios/$(NAME)/.),--from "scenarios/$(NAME)") $(ARGS)

load: $(READY) ## Run scenarios/NAME as a load test
	@$(BIN)/wirelab load "scenarios/$(NAME)" $(ARGS)

eval: $(READY) ## Run the tool-selection evals; needs an LLM
	@$(BIN)/wirelab eval scenarios/evals $(ARGS)

inspect: $(READY) ## Open MCP Inspector on the lab server NAME
	@.ci/node-tools
	@$(BIN)/python scripts/open_inspector.py "$(NAME)" $(ARGS)

playground: $(READY) ## Open the web app
	@$(BIN)/wirelab playground $(ARGS)

test: $(READY) ## Run the tests; those that lack Docker, Node, Chromium or a model skip
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(addprefix --ignore ,$(SLOW)) $(ARGS)

test-release: $(READY) ## Run the slow tests: the wheel, the demo lab, other people's servers and clients, parity, the limits
	$(BIN)/pytest $(SLOW) $(ARGS)

lint: $(READY) ## Run ruff, import-linter, and mypy for Linux, Windows and macOS
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

bench: $(READY) ## Measure the figures of docs/benchmarks.md
	@$(BIN)/python -m benchmarks $(ARGS)

pins: $(READY) ## Pin the dependencies again, after a change to them
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra all --group dev -o requirements-dev.txt

$(READY): pyproject.toml requirements-dev.txt
	@echo "Setting up .venv, once." >&2
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Wirelab needs Python 3.11 or newer: make PYTHON=python3.11")'
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements-dev.txt uv
	@$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirement requirements-dev.txt --editable .
	@touch $@
