PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Each of the many processes that tests and benchmarks start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo up stack test test-live chaos lint proto docs migration fixture lock setup

# Not for `up` or `stack`, where a project's `python` and `pytest` must be the user's and not RoboCo's.
bench test test-live chaos lint proto docs migration fixture: export PATH := $(CURDIR)/$(BIN):$(PATH)

demo: $(READY)  ## Take a sample task to a merged commit, with a scripted model
	@$(BIN)/roboco demo

up: $(READY)  ## Run your own company
	@$(BIN)/roboco up

stack: $(READY)  ## The compose file's processes, on Kafka, without Docker
	@$(BIN)/python -m roboco_bootstrap.stack deploy/compose.yaml $(if $(REPLICAS),deploy/replicas.yaml)

bench: $(READY)  ## RoboCo beside its peers, then every tool, page and command. About 20 minutes.
	for part in calls tour wake checkouts pages events; do $(BIN)/python -m bench.$$part || exit; done

test: lint  ## Everything that CI runs
	$(BIN)/pytest -q -n 3 --dist loadfile

test-live: $(READY)  ## One agent on a real model, for up to $5. Needs ROBOCO_LIVE_API_KEY
	$(BIN)/pytest -q -s --timeout 1200 tests/live/real_model.py

chaos: $(READY)  ## 100 tasks under 200 faults, on each bus. Takes BUS, CHAOS_SEED, CHAOS_TASKS, CHAOS_FAULTS and CHAOS_SECONDS
	$(BIN)/pytest -q -s tests/chaos/full.py $(if $(BUS),-k $(BUS))

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against proto/released.binpb
	$(BIN)/python proto/generate.py --check
	$(BIN)/python docs/generate.py --check

proto: $(READY)  ## Regenerate the stubs
	$(BIN)/python proto/generate.py

docs: $(READY)  ## Regenerate the parts of the docs that come from the code, and the tool snapshots
	$(BIN)/python docs/generate.py
	$(BIN)/python tests/tools/snapshot.py

migration: $(READY)  ## make migration SERVICE=task MESSAGE="add deadlines"
	$(BIN)/python -m roboco_bootstrap.revise "$(SERVICE)" "$(MESSAGE)"

fixture: $(READY)  ## Before a release: keep this version's data and contracts, which later versions must honour
	$(BIN)/buf build --exclude-source-info -o proto/released.binpb
	$(BIN)/python -m tests.support.backups

lock: $(BIN)/uv  ## Pin the latest releases that pyproject.toml allows
	$(BIN)/uv pip compile -q --upgrade --universal --python-version 3.15 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.txt

setup: $(READY)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("RoboCo needs Python 3.15. Name one: make PYTHON=python3.15")'
	@$(PYTHON) -m venv --clear .venv && $(BIN)/python -m pip install -q uv

$(READY): pyproject.toml requirements.txt | $(BIN)/uv
	@echo "Installing RoboCo into .venv"
	@$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r requirements.txt -e .
	@touch $@
