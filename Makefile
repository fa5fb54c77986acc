PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

# For `make test-matrix`. uv takes a version, which it downloads if need be, or an interpreter's path.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
# Without retrain, PyTorch's gigabytes are spared and its tests skip.
MATRIX_EXTRAS ?= dask retrain
UV := .venv-uv/bin/uv
EXTRAS = $(addprefix --extra ,$(MATRIX_EXTRAS))
PIN := $(UV) pip compile pyproject.toml --quiet --upgrade --universal --python-version $(OLDEST_PYTHON) --no-annotate \
	--custom-compile-command "make constraints" --output-file

.PHONY: demo test lint test-matrix test-oldest test-newest constraints

demo: $(VENV)/installed
	$(BIN)/gpuforest demo -o demo

test: $(VENV)/installed-test
	$(BIN)/pytest $(TESTS)

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-matrix:
	$(MAKE) --keep-going test-oldest test-newest

test-oldest: INTERPRETER = $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: INTERPRETER = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
# The libraries are chosen first, so that the test tools can neither lift them nor hold them back.
test-oldest test-newest: test-%: $(UV)
	$(UV) venv --quiet --clear --python $(INTERPRETER) .venv-$*
	$(UV) pip compile pyproject.toml --quiet --python .venv-$* --resolution $(RESOLUTION) $(EXTRAS) > .venv-$*/libraries.txt
	$(UV) pip install --quiet --python .venv-$* --requirement .venv-$*/libraries.txt --editable ".[test]"
	.venv-$*/bin/gpuforest info
	.venv-$*/bin/pytest $(TESTS)

# PyTorch is held at the release that trains the bundled models. CUDA 12 needs other releases of shared wheels.
constraints: $(UV)
	echo "torch==2.13.0" | $(PIN) constraints.txt --constraint - --extra test --extra retrain --extra cuda13
	$(PIN) docker/constraints-cuda12.txt --extra cuda12

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(INSTALL) --editable ".[test,retrain]"
	touch $@

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv
