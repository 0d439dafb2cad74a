# Each target sets up what it needs in .venv. Only Python 3.11+, make and a C++ compiler are assumed.
# With a card, add its extra: make demo CUDA=cuda13
PYTHON ?= python3
VENV ?= .venv
CUDA ?=
TOOLS := $(if $(CUDA),checks,dev)
BIN := $(VENV)/bin

.PHONY: demo test test-install lint docs bench

demo: $(VENV)/with-all$(CUDA)
	$(BIN)/gpuclust isodata examples/olinda.tif -k 8 -o classes.tif --plot classes.png

test: $(VENV)/with-$(TOOLS)$(CUDA)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadscope -m "not install"

test-install: $(VENV)/with-$(TOOLS)$(CUDA)
	$(BIN)/pytest -m install

lint: $(VENV)/with-$(TOOLS)$(CUDA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint docker/Dockerfile

docs: $(VENV)/with-$(TOOLS)$(CUDA)
	rm -rf docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

bench: $(VENV)/with-bench$(CUDA:%=-%)$(CUDA)
	mkdir -p results
	$(BIN)/gpuclust bench -o results/bench.json --plot results/bench.png

$(VENV)/with-%$(CUDA): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA:%=,%)]"
	touch $@
