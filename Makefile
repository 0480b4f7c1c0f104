# Every target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(shell find shadowref -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
# The Python modules that setup.py compiles too.
COMPILED := $(shell grep -o 'shadowref/[a-z/]*\.py\b' setup.py)
# Each worker has a core. The idle threads of NumPy's BLAS would spin on the other's.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal
# The longest of the tests that CI runs. Without them, `make test` stays under eight minutes.
LONG_TESTS := \
	$(filter-out %/test_check.py %/test_exported.py,$(wildcard tests/checker/test_*.py)) \
	$(patsubst %,tests/core/test_%.py,compile_state growth programs) \
	$(patsubst %,tests/cpu/test_%.py,instruction_sets interrupts process) \
	$(patsubst %,tests/expressions/test_%.py,hostile trees) \
	$(patsubst %,tests/gradients/test_%.py,torch_operators rules backward) \
	$(patsubst %,tests/planning/test_%.py,narrowing steps long_loops) \
	$(patsubst %,tests/project/test_%.py,examples guides install ecosystem)
# The files with tests that `make test` skips unless PyTorch, JAX or ONNX Runtime is there.
PEER_TESTS := $(shell grep -lE 'importorskip|find_spec' tests/*/test_*.py)

.PHONY: all demo docs test test-long test-peers test-site lint coverage sanitize faults aarch64 campaign bench gpu-check clean

all: $(VENV)/.built

demo: all
	$(BIN)/python tutorials/05_convnet.py

# Without -a, a second build drops the unchanged pages' index entries from the search.
docs: all $(VENV)/.docs
	$(BIN)/sphinx-build -a -q -W --keep-going -b html docs docs/_build/html

test: all
	$(PYTEST) $(addprefix --ignore=,$(LONG_TESTS))

test-peers: all $(VENV)/.examples
	$(PYTEST) $(filter-out $(LONG_TESTS),$(PEER_TESTS))

test-long: all $(VENV)/.examples
	$(PYTEST) $(LONG_TESTS)

test-site: docs
	$(BIN)/python -m pytest tests/site

lint: all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@PATH="$(BIN):$$PATH" cython-lint $(filter-out %.h,$(NATIVE))
	@$(BIN)/clang-format --dry-run --Werror $(shell find shadowref -name '*.cu' -o -name '*.cpp' -o -name '*.h')
	$(BIN)/mypy

coverage sanitize: all
	$(BIN)/python -m tools.instrumented $@

faults: all
	$(BIN)/python -m tools.planted_faults tools/faults/*.toml

aarch64: all
	tools/aarch64.sh $(ARGS)

campaign: all
	$(BIN)/python tools/campaign.py $(ARGS)

bench: all $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Needs no set-up of ours on the GPU host: see docs/gpu.md.
gpu-check:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m tools.gpu_check $(ARGS)

clean:
	rm -rf build $(VENV)/.built
	find shadowref -name '*.so' -delete

$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'setuptools>=77' 'Cython>=3.1' 'numpy>=2.0'
	touch $@

# Building in place first keeps later builds incremental: pip would start afresh.
$(VENV)/.built: $(VENV)/.tools $(NATIVE) $(COMPILED) setup.py
	@echo "Building the Cython kernels (about three minutes the first time)"
	$(BIN)/python setup.py -q build_ext --inplace
	$(BIN)/python tools/link_checkout.py dev
	@# With no compiler setup.py only warns, and the other targets need the kernels.
	@$(BIN)/python -c "import shadowref as sr; (-sr.Tensor(1)).eval('cython')"
	touch $@

$(VENV)/.docs $(VENV)/.bench $(VENV)/.examples: $(VENV)/.tools
	$(BIN)/python tools/link_checkout.py $(subst .,,$(@F))
	touch $@
