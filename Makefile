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
COMPILE := $(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate --no-header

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

test-oldest: CELL = --python $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: CELL = --python $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
# The libraries are chosen first, so that the test tools can neither lift them nor hold them back.
test-oldest test-newest: test-%: $(UV)
	$(UV) venv --quiet --clear $(CELL) .venv-$*
	$(UV) pip compile pyproject.toml --quiet --python .venv-$* --resolution $(RESOLUTION) $(EXTRAS) > .venv-$*/libraries.txt
	$(UV) pip install --quiet --python .venv-$* --requirement .venv-$*/libraries.txt --editable ".[test]"
	.venv-$*/bin/gpuforest info
	.venv-$*/bin/pytest $(TESTS)

# PyTorch is held at the release that trains the bundled models. cuda-toolkit only names other wheels,
# and is left out because the two CUDA extras need different releases of it.
constraints: $(UV)
	echo "# The releases that make test and the Docker images install. Written by make constraints." > .venv-uv/pins
	echo "torch==2.13.0" | $(COMPILE) --constraint - --extra test --extra retrain --extra cuda13 \
		--no-emit-package cuda-toolkit >> .venv-uv/pins
	$(COMPILE) --extra cuda12 | grep -E 'cu(da)?12' >> .venv-uv/pins
	mv .venv-uv/pins constraints.txt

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
