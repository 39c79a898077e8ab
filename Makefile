PYTHON ?= python3
BIN := .venv/bin
UV ?= $(BIN)/uv
FLOORS := build/floors
EXTRAS := cells,pretrained,studio,dev

.PHONY: setup demo test test-slow lint wheel-check floor-check gpu-check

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

# The main jobs with the lowest versions that pyproject.toml allows, which have wheels only for the oldest Python.
# The pretrained extra comes second, since it raises some of the others.
floor-check: setup
	$(UV) venv --quiet --allow-existing --python 3.11 $(FLOORS)
	$(call at_floors,cells studio)
	$(call at_floors,pretrained)

define at_floors
$(UV) pip install --quiet --python $(FLOORS) --exact --upgrade --resolution lowest-direct \
	--requirements pyproject.toml $(addprefix --extra ,$(1))
PYTHONPATH=$(CURDIR)/src $(FLOORS)/bin/python scripts/main_jobs.py $(1)
endef

gpu-check: setup
	$(BIN)/python -c "import torch; exit(0 if torch.cuda.is_available() else 'There is no CUDA device.')"
	$(BIN)/pytest tests/test_cuda.py
	$(BIN)/python benchmarks/gpu_speed.py
	$(BIN)/python benchmarks/gpu_presets.py
