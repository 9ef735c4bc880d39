PYTHON ?= python3
VENV ?= .venv
# What `make gpu` installs where $(PYTHON) has no CuPy: cuda12, cuda13, cuml-cu12 or cuml-cu13.
GPU_EXTRA ?= cuda13

BIN := $(VENV)/bin

.PHONY: demo test lint gpu bench

demo: $(VENV)/.has-test,fast
	$(BIN)/pcabench run --backends numpy,sklearn --rows 1500,5000 --components 16,64,256 --repeats 3

test: $(VENV)/.has-test,fast
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.has-test,fast $(VENV)/.has-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A Python that already has CuPy, or torch with a GPU, is used as it is, so nothing is downloaded.
# ARGS holds the script's options; ARGS=--help lists them.
gpu:
	@if $(PYTHON) -c "import cupy" 2>/dev/null || \
	    $(PYTHON) -c "import torch; assert torch.accelerator.is_available()" 2>/dev/null; then \
	    $(PYTHON) -m bench.scripts.gpu $(ARGS); \
	else \
	    $(MAKE) $(VENV)/.has-test $(VENV)/.has-$(GPU_EXTRA) && \
	    $(BIN)/python -m bench.scripts.gpu $(ARGS); \
	fi

# asv's suite and its site. Each backend in BACKENDS=a,b gets its extra installed, and must run.
comma := ,
named = $(filter $(1),$(subst $(comma), ,$(BACKENDS)))
cuda = $(if $(findstring 12,$(GPU_EXTRA)),12,13)
gpu_extras = $(if $(call named,cupy sklearn-cupy),cuda$(cuda)) $(if $(call named,cuml),cuml-cu$(cuda))
bench_extras = bench fast $(gpu_extras) $(call named,faiss) $(if $(call named,sklearnex),peers)
bench:
	$(if $(strip $(gpu_extras)),@nvidia-smi -L || { echo "BACKENDS needs an NVIDIA GPU."; exit 1; })
	$(MAKE) $(addprefix $(VENV)/.has-,$(bench_extras))
	$(BIN)/python -m bench.scripts.suite --backends "$(BACKENDS)"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
