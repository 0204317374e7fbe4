PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SDK := .venv/sdk

.PHONY: serve test test-all lint pins

serve: .venv/.runtime
	$(BIN)/betahat serve

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 -m "not system"

test-all: .venv/.dev .venv/.sdk
	$(BIN)/pytest --numprocesses 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Moves every pin to the newest release that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear --upgrade-deps .venv
	$(BIN)/python -m pip install --quiet --editable . --group dev
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
	$(PYTHON) -m venv $(SDK)
	$(BIN)/python -m pip --python $(SDK) install --quiet --group sdk
	$(SDK)/bin/python -m pip freeze > tests/sdk/requirements.txt

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.runtime
	$(PIP) "pip>=25.1"
	$(PIP) --group dev
	touch $@

# Other people's clients get their own environment, since they need an older httpx.
.venv/.sdk: tests/sdk/requirements.txt
	$(PYTHON) -m venv --clear $(SDK)
	$(SDK)/bin/python -m pip install --quiet --requirement $<
	touch $@
