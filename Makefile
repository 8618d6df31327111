PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python

# Installs compile no bytecode, so Python must keep that of the few modules that are imported.
unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --jobs=2

.PHONY: demo test pytest lint api

demo: .venv/demo.installed
	$(BIN)/umap-ext demo --plot demo.png

test: lint pytest

# The workers share the cores, so idle OpenMP and BLAS threads sleep instead of spinning.
pytest: .venv/test.installed
	OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 \
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder --durations=15

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

api: .venv/test.installed
	$(BIN)/python docs/write_api.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[cli]"
	touch $@

.venv/test.installed: pyproject.toml | $(BIN)/python
	$(PIP) uv
	$(UV) --editable ".[test]"
	$(UV) --no-deps "bertopic>=0.17,<0.18"
	touch $@
