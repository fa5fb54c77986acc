VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --upgrade --universal --python-version $(VERSION) --no-annotate \
	--custom-compile-command "make constraints" --output-file

.PHONY: demo test lint constraints

demo: $(VENV)/installed
	$(BIN)/gpuforest demo -o demo

# PyTorch's threads would spin against the other workers'.
test: $(VENV)/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(TESTS)

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# CUDA 12 needs other releases of shared wheels.
constraints: $(VENV)/installed-test
	$(PIN) constraints.txt --extra test --extra retrain --extra cuda13
	$(PIN) docker/constraints-cuda12.txt --extra cuda12

$(VENV)/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(INSTALL) --editable ".[test,retrain]"
	touch $@
