PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Most tests wait on a control plane, so there can be more workers than cores. Each has a plane of its own.
WORKERS ?= 3
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadfile
# A real node runs alone: on a busy machine its kubelet reports late. In CI, a test that cannot have one fails.
ALONE := $(BIN)/pytest $(if $(CI),--require-real-node)

.PHONY: demo test quick lint docs image soak bench bench-node bench-scale faults score record picture format clean

demo: $(VENV)/installed ## Break something for real, watch the failure rise, mend it, watch it clear
	$(BIN)/upwell demo

test: lint docs ## The linters, the site, and every test that needs no long timer
	@$(BIN)/python -m compileall -q src
	$(PYTEST) -m 'not soak and not real_node'
	$(ALONE) -m 'not soak and real_node'

quick: lint ## The linters, and every test that needs no control plane
	$(PYTEST) -m 'not slow and not soak and not real_node'

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(VENV)/installed ## The manual as a site, in site/
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

image: dist/upwell-image.tar ## The Containerfile, built with no container engine on a base of Debian's packages

dist/upwell-image.tar: Containerfile scripts/image.py $(VENV)/installed $(shell find src -type f -not -name '*.pyc')
	@mkdir -p dist
	$(BIN)/python -m scripts.image $@

soak: $(VENV)/installed ## The scenarios on long real timers
	$(PYTEST) -m 'soak and not real_node' --timeout 3600
	$(ALONE) -m 'soak and real_node' --timeout 3600

bench: $(VENV)/installed ## upwell beside a floor and kopf; rewrites the table and the chart in the docs
	$(BIN)/python -m benchmarks.speed --docs docs $(if $(CLOUDCOIL),--cloudcoil $(CLOUDCOIL))

bench-node: $(VENV)/installed ## How long a real node takes to start
	$(BIN)/python -m benchmarks.node

bench-scale: $(VENV)/installed ## 20,000 objects, backlogs, crowds of failures, and ten minutes of churn
	$(BIN)/python -m benchmarks.scale

faults: $(VENV)/installed ## Break things on a real node, and save them as the corpus; FAULTS="a b" for only these
	$(BIN)/python -m benchmarks.faults.capture $(FAULTS)

score: $(VENV)/installed ## How often `why` is right on the saved corpus
	$(BIN)/python -m benchmarks.faults.score

record: $(VENV)/installed ## Record additions to the public API; a break is refused
	$(BIN)/python -m tests.public.record

picture: $(VENV)/installed ## The README's, from a real run of the demo
	$(BIN)/python scripts/picture.py

format: $(VENV)/installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf $(VENV) dist site .mypy_cache .ruff_cache .pytest_cache .import_linter_cache .hypothesis

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "upwell needs Python 3.11 or later; name one with: make PYTHON=python3.12"; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV) || \
		{ echo "Python cannot make a virtual environment; on Debian and Ubuntu, install python3-venv"; exit 1; }
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' || \
		{ echo "The packages could not be installed; check your network and pip's index, then run make again"; exit 1; }
	@touch $@
