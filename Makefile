PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BASELINE := buf.baseline.binpb
MARKED := $(addprefix test-,postgres browser node go prometheus packaging hosts real-model llama-cpp)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.DEFAULT_GOAL := help
.PHONY: help install demo up bench test $(MARKED) test-all lint format protos baseline pins \
	clients clients-typescript clients-go secrets

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-20s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Build .venv

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Pleat needs Python 3.11 or newer, which '$(PYTHON)' is not." \
			"Name another: make install PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e . --group dev
	@touch $@

demo: install ## Show both services at work on a small local model
	@$(BIN)/python -m demo

up: install ## Run both services and the gateway on the local model
	@$(BIN)/python -m demo.up

bench: install ## Measure Pleat beside its peers
	@$(BIN)/python -m benchmarks

test: install ## Run the tests that need only Python
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-postgres: ## Test on PostgreSQL (needs its server programs)
test-browser: ## Test the gateway's pages (needs Chromium)
test-node: ## Test the TypeScript example and OpenAI's SDK (needs Node.js and npm)
test-go: ## Test the Go example (needs Debian's Go packages, as in .ci/run)
test-prometheus: ## Test the rules and the dashboard (needs prometheus and promtool)
test-packaging: ## Test both wheels, the image and deploy/ (needs root, and programs as in .ci/run)
test-hosts: ## Test inside other frameworks and SDKs, which it installs (needs npm too)
test-real-model: ## Test on a small local model, which it downloads
test-llama-cpp: ## The same on llama.cpp's server (downloads 1.2 GB more)
$(MARKED): test-%: install
	$(BIN)/pytest -q -m $(subst -,_,$*)

test-all: test $(MARKED) ## Run all of these tests

lint: install ## Check style, types, import rules and the protos
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	$(BIN)/buf breaking --against $(BASELINE)

format: install ## Format the code and the protos
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

protos: install ## Generate the Python stubs and docs/api.md from the protos
	$(BIN)/python -m scripts.generate_stubs .
	$(BIN)/python -m scripts.generate_reference docs/api.md

baseline: install ## Make today's protos the API that `make lint` guards
	$(BIN)/buf build --exclude-source-info -o $(BASELINE)

pins: install ## Resolve constraints.txt again
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --group dev -o constraints.txt

clients: clients-typescript clients-go ## Generate both clients

# Errors carry google.rpc's details. Go has a package for them, and TypeScript generates its own.
clients-typescript: install ## Generate examples/typescript/gen (needs npm)
	cd examples/typescript && npm install --no-audit --no-fund
	$(BIN)/buf generate --template buf.gen.typescript.yaml --clean
	rpc=$$($(BIN)/python -c 'import google.rpc; print(*google.rpc.__path__)') && $(BIN)/buf \
		generate --template buf.gen.typescript.yaml "$$rpc" --path "$$rpc/error_details.proto"

clients-go: install ## Generate examples/go/gen (needs protoc-gen-go and protoc-gen-go-grpc)
	$(BIN)/buf generate --template buf.gen.go.yaml --clean

secrets: deploy/.env ## Write random tokens and passwords for Compose to deploy/.env

deploy/.env:
	@umask 077 && for name in CHAT_TOKEN REVIEW_TOKEN METRICS_TOKEN POSTGRES_PASSWORD GRAFANA_PASSWORD; \
		do echo "$$name=$$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"; done > $@
