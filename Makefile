# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/product
	$(BIN)/fnotool upscale demo/guitar.png --scale 3.2 -o demo/output/guitar_x3.2.png --overwrite
	$(BIN)/fnotool rollout navier-stokes -o demo/output/navier-stokes.h5 -o demo/output/navier-stokes.gif --overwrite

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.scaling

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev .venv/bench: .venv/product
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
