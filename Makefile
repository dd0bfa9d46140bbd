PYTHON ?= python3
DEV := .venv/bin

.PHONY: demo test lint package bench

demo: .venv-demo/installed
	.venv-demo/bin/kinfold demo

test: .venv/installed
	$(DEV)/pytest -q -n auto --dist worksteal

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Installs a built wheel, and then the last commit by its git URL, and runs the demo away from the checkout.
package: .venv/installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(DEV)/pip wheel -q --no-deps -w "$$scratch" .; \
	$(PYTHON) -m venv "$$scratch/env"; cd "$$scratch"; export KINFOLD_CACHE="$$scratch"; \
	env/bin/pip install -q --only-binary :all: kinfold-*.whl; env/bin/kinfold demo; \
	test -f env/lib/*/site-packages/kinfold/web/static/index.html; \
	env/bin/pip install -q --no-deps --force-reinstall "git+file://$(CURDIR)"; env/bin/kinfold demo

bench: .venv/installed
	$(DEV)/python -m benchmarks.run $(JOBS)

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/pip install -q -e '.[dev]'
	touch $@
