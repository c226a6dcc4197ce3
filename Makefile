BIN := .venv/bin

.PHONY: setup demo test quick lint

setup:
	@scripts/setup.sh

demo: setup
	$(BIN)/pixelrag run experiment=demo

test: setup
	$(BIN)/pytest

quick: setup
	$(BIN)/pytest -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
