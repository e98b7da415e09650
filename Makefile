PYTHON ?= python3
BIN := .venv/bin
TRAINING_RUNS := $(sort $(wildcard recordings/edge_cloud/train-*))

.PHONY: install demo test model

install:
	@PYTHON="$(PYTHON)" scripts/system-packages
	@$(MAKE) --no-print-directory --silent .venv/installed

.venv/installed: setup.cfg pyproject.toml
	@echo "Installing the Python packages into .venv"
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[train,test]'
	touch $@

demo: install
	@$(BIN)/mild lab demo

test: install
	@PYTHON="$(PYTHON)" scripts/system-packages test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

model: install
	$(BIN)/mild train $(TRAINING_RUNS) --out models/edge_cloud --step 1s --horizon 25,12 --fp-budget 60 --seed 0
