PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile --quiet --generate-hashes --universal --no-header --python-version 3.11

.PHONY: demo dev tools lint test bench generate requirements

demo: .venv/runtime.stamp  ## Scan the example repository, which fails on a poisoned tool and a drift
	$(BIN)/mcptrust scan examples/repository --policy default --lockfile examples/repository/mcptrust.lock; test $$? = 1

dev: .venv/dev.stamp  ## Install the pinned development tools into .venv

tools: dev  ## Install the real MCP servers and the validators that the tests use into .cache
	$(BIN)/python -m tests.real_servers
	$(BIN)/python -m tests.validators

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Many tests start the command, which would compile the package each time where PYTHONDONTWRITEBYTECODE is set.
# SlipCover costs little once a line has run. It misses code in subprocesses, and needs `tests` imported before it collects.
test: tools
	$(BIN)/python -m compileall -q mcptrust
	$(BIN)/slipcover --source mcptrust --out .cache/coverage.txt -m pytest -p tests -n auto --dist loadfile
	@awk '$$1 == "(summary)" { print "Lines run in process: " $$NF "%. See .cache/coverage.txt." }' .cache/coverage.txt

bench: tools
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/proxy.py
	$(BIN)/python -m benchmarks.growth

generate: dev  ## Rewrite the pages and schemas that come from the code
	$(BIN)/python -m scripts.generate

requirements: dev  ## Pin again after editing pyproject.toml or a requirements/*.in
	$(COMPILE) pyproject.toml requirements/build.in -o requirements/runtime.txt
	$(COMPILE) pyproject.toml requirements/build.in requirements/dev.in --all-extras -c requirements/runtime.txt -o requirements/dev.txt
	$(COMPILE) requirements/image.in -c requirements/dev.txt --no-emit-package cryptography -o requirements/image.txt
	$(COMPILE) requirements/runtimes.in -c requirements/dev.txt -o requirements/runtimes.txt
	$(BIN)/uv run --quiet --no-project --with-requirements requirements/runtimes.txt image/runtimes.py lock requirements/runtimes.json
	$(COMPILE) requirements/servers.in -o requirements/servers.txt
	$(COMPILE) tests/source/published/requirements.in --only-binary :all: -o tests/source/published/requirements.txt

.venv/runtime.stamp: pyproject.toml requirements/runtime.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --require-hashes -r requirements/runtime.txt
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

.venv/dev.stamp: .venv/runtime.stamp requirements/dev.txt
	$(INSTALL) --require-hashes -r requirements/dev.txt
	touch $@
