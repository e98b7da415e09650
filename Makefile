export PYTHON ?= python3
BIN := .venv/bin
INSTALL_PYTHON_PACKAGES = $(MAKE) --no-print-directory --silent .venv/installed
TRAINING_RUNS := $(sort $(wildcard recordings/edge_cloud/train-*))

.PHONY: install demo test model general-model

install:
	@scripts/system-packages
	@$(INSTALL_PYTHON_PACKAGES)

.venv/installed: setup.cfg pyproject.toml
	@echo "Installing the Python packages into .venv"
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[postgres,train,test]'
	touch $@

# Without the system packages the demo still runs, on simulated switches.
demo:
	@scripts/system-packages || echo "Going on without them."
	@$(INSTALL_PYTHON_PACKAGES)
	@$(BIN)/mild lab demo

test:
	@scripts/system-packages test
	@$(INSTALL_PYTHON_PACKAGES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --durations 15

model: install
	$(BIN)/mild train $(TRAINING_RUNS) --out models/edge_cloud --step 1s --horizon 15,10,5 --fp-budget 20 --seed 0
	$(BIN)/python scripts/score_bundle.py

general-model: install
	$(BIN)/mild general build $(TRAINING_RUNS) --out models/general
