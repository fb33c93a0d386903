PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lint-web bench pictures constraints

demo: $(VENV)/.installed
	$(BIN)/tracelens demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The only target that needs Node. The pages are checked against the types of the API as it is now.
lint-web: $(VENV)/.installed-dev node_modules/.package-lock.json
	$(BIN)/python tests/web/write_openapi.py build/openapi.json
	npm run --silent lint

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

bench: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/run_all.py

# The pictures in docs/. It needs Chromium on the PATH.
pictures: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python tests/web/take_pictures.py

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --upgrade --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	touch $@
