PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test test-slow test-frameworks test-clients test-live test-container lint docs browser bench bench-manual soak constraints

run: .venv/runtime
	$(BIN)/gateway serve $(ARGS)

test: .venv/dev
	$(BIN)/pytest --numprocesses 4 -m 'not slow and not live' $(ARGS)

# Browsers, proxies, Node and the released gateway, and tests that wait out long timers.
test-slow: .venv/dev
	$(BIN)/pytest --numprocesses 4 -m slow $(ARGS)

# The examples of docs/guides/frameworks.md. Their packages must not decide the gateway's own versions.
test-frameworks: .venv/dev .cache/frameworks/installed
	$(BIN)/pytest --numprocesses 2 tests/frameworks $(ARGS)

# The real Claude Code and Codex, against fake providers on loopback.
test-clients: .venv/dev
	npm ci --prefix tests/clients --no-audit --no-fund
	$(BIN)/pytest tests/clients $(ARGS)

test-live: .venv/dev
	$(BIN)/pytest -m live tests/live $(ARGS)

# Builds the image and runs deploy/compose.yaml, with Docker or Podman.
test-container: .venv/dev
	$(BIN)/pytest tests/container $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the generated parts of docs/reference. A test fails while they are stale.
docs: .venv/dev
	$(BIN)/python -m docs.generate

# Builds gateway/web/static from browser/. The result is committed, so installing needs no Node.
browser:
	npm ci --prefix browser --no-audit --no-fund
	npm run --prefix browser build

bench: .venv/dev
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.parsers
	$(BIN)/python -m benchmarks $(ARGS)

# The manual's figures, in ten minutes, on an optimised Python of the image's version.
bench-manual: .cache/bench/installed
	.cache/bench/bin/python -m benchmarks --write $(ARGS)

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Pins the newest versions that pyproject.toml allows, and those of the frameworks.
constraints:
	$(PYTHON) -m venv --clear .cache/constraints
	.cache/constraints/bin/pip install --quiet '.[dev]'
	.cache/constraints/bin/pip freeze --exclude llm-stream-gateway > constraints.txt
	$(PYTHON) -m venv --clear .cache/constraints
	.cache/constraints/bin/pip install --quiet --requirement tests/frameworks/requirements.in
	.cache/constraints/bin/pip freeze > tests/frameworks/requirements.txt

.cache/frameworks/installed: tests/frameworks/requirements.txt tests/frameworks/package-lock.json
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	npm ci --prefix tests/frameworks --no-audit --no-fund
	@touch $@

.cache/bench/installed: pyproject.toml constraints.txt
	test -d $(@D) || micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --channel conda-forge python=3.13 pip
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[redis]' packaging
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/runtime
