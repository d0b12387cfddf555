# Each target but gpu first sets up .venv if it must. ARGS goes to the command: make run ARGS="--seed 7"

PYTHON ?= python3
BIN := .venv/bin

.PHONY: run setup peers test lint bench gpu

run: setup
	$(BIN)/python cli.py optimize $(ARGS)

setup: .venv/installed

# The tools in which exported strategies are tested. Neither is part of evobt.
peers: .peers/freqtrade/installed .peers/pinets/installed

# Three processes keep two cores busy, since tests also wait for servers, browsers and the disk.
test: setup peers
	REQUIRE_PEERS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# This installs nothing: it takes .venv if there is one, and otherwise the Python at hand.
gpu:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	    echo "evobt needs Python 3.11 or later, and $(PYTHON) is older or missing." \
	         "Name another, as in: make setup PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	@touch $@

.venv/installed-bench: requirements-bench.txt .venv/installed
	$(BIN)/python -m pip install --quiet --requirement requirements-bench.txt
	@touch $@

.peers/freqtrade/installed: benchmarks/export/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	@touch $@

.peers/pinets/installed: benchmarks/export/package.json
	@command -v npm >/dev/null || .ci/apt nodejs npm
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@
