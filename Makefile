PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
export PATH := $(CURDIR)/$(BIN):$(PATH)

.DEFAULT_GOAL := help
.PHONY: help install demo up test lint format protos pins

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

install: $(INSTALLED) ## Build .venv

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e . --group dev
	@touch $@

demo: install ## Show both services at work on a small local model
	@$(BIN)/python -m demo

up: install ## Run both services and the gateway on the local model
	@$(BIN)/python -m demo.up

test: install ## Run the tests that need only Python
	$(BIN)/pytest -q

test-%: install
	$(BIN)/pytest -q -m $(subst -,_,$*)

lint: install ## Check style, types, import rules and the protos
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code

format: install ## Format the code and the protos
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

protos: install ## Regenerate the code that comes from the protos
	$(BIN)/python -m scripts.generate_stubs .

pins: install ## Resolve constraints.txt again
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --group dev -o constraints.txt
