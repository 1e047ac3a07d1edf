PYTHON ?= python3
# Name a CPU build here, or set PIP_EXTRA_INDEX_URL to one, to spare a download of CUDA.
TORCH ?= torch==2.13.0
BIN := .venv/bin
# conftest.py forms the groups, and puts the longest first.
PARALLEL := --numprocesses auto --dist loadgroup --no-loadscope-reorder

.PHONY: install demo test test-tools test-hil test-all lint bench

install: .venv/.product

demo: .venv/.product
	$(BIN)/iceman demo

test: .venv/.test
	$(BIN)/pytest $(PARALLEL) -m "not browser and not tools"

# Needs Chromium, git and can-utils.
test-tools: .venv/.test
	$(BIN)/pytest -m "browser or tools"

test-hil: .venv/.test
	hil/install
	$(BIN)/pytest $(PARALLEL) hil

# The three above in one run, so that no core waits. It needs `hil/install chromium git`.
test-all: .venv/.test
	$(BIN)/pytest $(PARALLEL) --durations 20 tests hil

# mypy and import-linter cannot follow the two folders that pyproject.toml maps into the package,
# so they read an installed copy.
lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf build/lib build/lint
	$(BIN)/pip install --quiet --no-deps --target build/lint .
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p iceman_edge
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

bench: .venv/.test
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test: .venv/.product
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
