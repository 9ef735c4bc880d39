PYTHON ?= python3
VENV ?= .venv
# What `make gpu` installs where $(PYTHON) has no CuPy: cuda12, cuda13, cuml-cu12 or cuml-cu13.
GPU_EXTRA ?= cuda13

BIN := $(VENV)/bin

.PHONY: demo test lint gpu

demo: $(VENV)/.has-test
	$(BIN)/pcabench run --backends numpy,sklearn --rows 2000,8000 --components 16,64,256 --repeats 3

test: $(VENV)/.has-test
	$(BIN)/python -m pytest

lint: $(VENV)/.has-test $(VENV)/.has-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A Python that already has CuPy is used as it is, so nothing is downloaded.
gpu:
	@if $(PYTHON) -c "import cupy" 2>/dev/null; then \
	    $(PYTHON) -m bench.scripts.gpu; \
	else \
	    $(MAKE) $(VENV)/.has-test $(VENV)/.has-$(GPU_EXTRA) && $(BIN)/python -m bench.scripts.gpu; \
	fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
