PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/demo.installed
	$(BIN)/python -m umap_ext.demo demo.png

test: lint .venv/kernels.checked
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[plot]"
	touch $@

.venv/test.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	$(BIN)/python -m pip install --quiet --no-deps "bertopic>=0.17,<0.18"
	touch $@

# numba notices a change to a kernel's own file, but not to the files that it inlines.
.venv/kernels.checked: $(shell grep -rlE '^@(inlined|summing|intrinsic)' umap_ext --include='*.py') | $(BIN)/python
	find umap_ext -name '*.nb[ic]' -delete
	touch $@
