PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SDK := .venv/sdk
WITH_EXTRAS := --editable ".[dask,postgres,s3]"
# The tests' S3 server, unless there is one on the PATH.
WEED := $(or $(shell command -v weed),.venv/seaweedfs/bin/weed)

.PHONY: serve test test-all lint pins

serve: .venv/.runtime
	$(BIN)/betahat serve

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 -m "not system"

test-all: .venv/.dev .venv/.sdk $(WEED)
	$(BIN)/pytest --numprocesses 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Moves every pin to the newest release that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear --upgrade-deps .venv
	$(BIN)/python -m pip install --quiet $(WITH_EXTRAS) --group dev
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
	$(PIP) $(WITH_EXTRAS) --group dev
	touch $@

# Other people's clients get their own environment, since they need an older httpx.
.venv/.sdk: tests/sdk/requirements.txt
	$(PYTHON) -m venv --clear $(SDK)
	$(SDK)/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv/seaweedfs/bin/weed: | .venv/.runtime
	@command -v micromamba >/dev/null || { echo "Put SeaweedFS's weed, or micromamba, on the PATH."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/seaweedfs" \
		--override-channels --channel conda-forge seaweedfs=4.18
