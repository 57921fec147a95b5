# Needs only Python 3.11 or later, and make. `make help` lists the targets.

PYTHON ?= python3
FRAMEWORK ?= pytorch
MATRIX ?= environments/matrix.yaml

BIN := .venv/bin
ENVKILN := $(BIN)/envkiln
# Mirrors drop old files, and an old clone should still build. FROZEN=1 forbids any change to a lock. It is the
# default in CI, where nobody would see the change or commit it.
LOCKING := $(if $(filter-out 0 false False FALSE no off,$(or $(FROZEN),$(CI))),--frozen,--relock-missing)

# The shell reads these from the environment, so that their values stay text.
export CUDA FRAMEWORK MATRIX
export CELLS MACHINE PARTS TO VERSION

.PHONY: help build-cpu build-gpu lock publish cloud lint test test-full bench

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 12

build-cpu: .venv/.runtime ## Build the CPU image [FRAMEWORK=pytorch|tensorflow|jax] [FROZEN=1]
	@$(ENVKILN) build -f "$$MATRIX" $(LOCKING) --framework "$$FRAMEWORK" --cpu

build-gpu: .venv/.runtime ## Build a GPU image: CUDA=11.3 [FRAMEWORK=…] [FROZEN=1]
	@$(ENVKILN) build -f "$$MATRIX" $(LOCKING) --framework "$$FRAMEWORK" --cuda "$$CUDA"

lock: .venv/.runtime ## Lock the cells whose spec changed
	@$(ENVKILN) lock -f "$$MATRIX"

publish: .venv/.runtime ## Build, test and push: TO=REGISTRY/PREFIX [VERSION=…] [CELLS='GLOB …']
	@set -f; $(BIN)/python scripts/build_matrix.py -f "$$MATRIX" $$CELLS $${VERSION:+"--version=$$VERSION"} \
		--to $${TO:?say where to, as in: make publish TO=registry.example.com/team}

cloud: .venv/.cloud ## Build and publish the machine images of cloud.yaml, from built cells [MACHINE=GLOB]
	@$(ENVKILN) cloud build -f "$$MATRIX" $(filter --frozen,$(LOCKING)) -- "$${MACHINE:-*}"
	@$(ENVKILN) cloud publish -f "$$MATRIX" -- "$${MACHINE:-*}"

lint: .venv/.dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint ## Lint, and run the quick tests, which build and run a small image
	$(BIN)/pytest -m "not slow" --numprocesses=3 --dist=loadfile

test-full: lint .venv/.slow-tests ## Also run the slow tests; each names the programs that it needs
	$(BIN)/pytest

bench: .venv/.runtime ## Measure beside BuildKit and buildah, as root on an idle machine [PARTS='cpu cuda …']
	@PYTHONPATH=scripts $(BIN)/python -m benchmark $$PARTS

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Compiling would take much of the time, and few of the files are ever imported.
.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable . >&2
	@touch $@

.venv/.cloud: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[s3,gcs]' >&2
	@touch $@ .venv/.runtime

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]' >&2
	@touch $@ .venv/.runtime

.venv/.slow-tests: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[slow-tests]' >&2
	@touch $@
