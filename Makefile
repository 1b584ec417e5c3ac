PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
SWEEP ?= placement
JOBS ?= auto
RUN := $(BIN)/python -m forgery.run

.PHONY: install demo test lint sweep generators bench gpu-check

install: .venv/installed

.venv/installed: pyproject.toml .python-version
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found: install Python $(PYTHON_VERSION), or set PYTHON to its path." >&2; exit 1; }
	@if [ -e $(BIN)/python ] && ! $(BIN)/python -V | grep -qF ' $(PYTHON_VERSION).'; then \
		echo ".venv does not use Python $(PYTHON_VERSION): delete it and run make again." >&2; exit 1; fi
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

demo: install
	$(RUN) +experiment=demo $(ARGS)

test: install
	OMP_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1 $(BIN)/pytest -n 2 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The report is written even if a row failed, and the exit code still says so.
sweep: OUT ?= runs/$(SWEEP)
sweep: install
	$(RUN) --config-name $(SWEEP) "hydra.sweep.dir='$(OUT)'" jobs=$(JOBS) $(ARGS); \
	status=$$?; $(BIN)/forgery report "$(OUT)" $(if $(findstring online,$(filter logger%,$(ARGS))),--online) && exit $$status

generators: SWEEP = generators
generators: sweep

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)
