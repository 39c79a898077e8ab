PYTHON ?= python3
BIN := .venv/bin
EXTRAS := cells,pretrained,studio,dev

.PHONY: setup demo test test-slow lint wheel-check gpu-check

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

demo: setup
	$(BIN)/bibridge demo

# The tests' networks are too small to gain from threads, which only wait for one another on a busy machine.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"

test-slow: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: setup
	$(BIN)/python scripts/check_bare_wheel.py

gpu-check: setup
	$(BIN)/python -c "import torch; exit(0 if torch.cuda.is_available() else 'There is no CUDA device.')"
	$(BIN)/pytest tests/test_cuda.py
	$(BIN)/python benchmarks/gpu_speed.py
	$(BIN)/python benchmarks/gpu_presets.py
