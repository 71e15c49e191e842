# Needs Python 3.11 or later and Rust. Everything else is installed into .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
EXTRAS := bigquery,cluster,duckdb,mysql,pipeline,postgres,snowflake,tracing,trino
RUST_SOURCES := Cargo.toml Cargo.lock .cargo/config.toml $(shell find rust_compare -name '*.rs' -o -name Cargo.toml)

export PATH := $(CURDIR)/$(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/$(VENV)

.PHONY: demo test lint lint-python lint-rust bytecode bench wheel profiled-wheel sdist try-install snapshots install eval-full screenshot

demo: install
	@rm -rf build/demo
	@$(BIN)/nlsql demo build/demo

test: bytecode
	cargo test --release --locked --workspace
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: lint-python lint-rust

lint-python: install $(VENV)/.tools
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-rust: install $(VENV)/.tools
	cargo fmt --check
	cargo clippy --release --locked --workspace --all-targets -- --deny warnings

# An installed wheel has its bytecode, so the checkout gets it too.
bytecode: install $(VENV)/.tools
	$(BIN)/python -m compileall -q nlsql gate pytest_nlsql

bench: bytecode
	$(BIN)/pytest tests/benchmarks --override-ini addopts=--import-mode=importlib $(BENCH)

wheel: $(VENV)/.created
	rm -f dist/*.whl
	$(BIN)/maturin build --out dist

# Its SQLite is faster, and it takes twice as long to build.
profiled-wheel: export CARGO_TARGET_DIR := $(CURDIR)/build/profiled
profiled-wheel: $(VENV)/.created
	rm -f dist/*.whl
	flags=$$(.ci/profile-sqlite) && HOST_CFLAGS=$$flags $(BIN)/maturin build --out dist

sdist: $(VENV)/.created
	rm -f dist/*.tar.gz
	$(BIN)/maturin sdist --out dist

try-install:
	.ci/try-install wheel
	.ci/try-install sdist
	.ci/try-install git

# The demo's frozen runs. The fixtures in snapshots/formats are never made again.
snapshots: demo
	cp build/demo/runs/*.jsonl build/demo/labels.csv snapshots/demo/

# The full ladder on Mini-Dev. It calls MODEL, which may be several: see docs/reference/ablations.md.
DATA ?= build/data
GOLD ?= $(DATA)/bird-mini-dev/minidev/MINIDEV/mini_dev_sqlite.json
DB ?= $(DATA)/bird-mini-dev/minidev/MINIDEV/dev_databases
FEWSHOT ?= $(DATA)/bird-train/train/train.json
MIN_LIFT ?= 0.01
OUT := build/eval/$(shell date -u +%F)

eval-full: install $(VENV)/.tools
	$(if $(MODEL),,$(error Name a model, as in: make eval-full MODEL=mistral/codestral-latest))
	$(BIN)/nlsql ablate $(addprefix --model ,$(MODEL)) --gold "$(GOLD)" --db "$(DB)" \
		--fewshot "$(FEWSHOT)" --min-lift $(MIN_LIFT) --out "$(OUT)" $(ABLATE)
	$(BIN)/nlsql ablate --from "$(OUT)" --min-lift $(MIN_LIFT) --format markdown >"$(OUT)/ladder.md"
	$(BIN)/nlsql ablate --from "$(OUT)" --min-lift $(MIN_LIFT) --format json >"$(OUT)/ladder.json"
	$(BIN)/nlsql report "$(OUT)"/*.jsonl --out "$(OUT)/report.html"

# The README's picture of the demo's report. It needs Chromium.
screenshot: demo $(VENV)/.tools
	PYTHONPATH=tests $(BIN)/python tests/report/screenshot.py build/demo/report.html docs/report.png

install: $(VENV)/.built

# Each of these stops make with one line, unless the tool is there.
need = $(if $(shell { $(1); } >/dev/null 2>&1 && echo found),,$(error $(2)))
NEED_PYTHON = $(call need,$(PYTHON) -c 'import sys; assert sys.hexversion >= 0x030B0000',$\
	Install Python 3.11 or later (if it is not python3: make PYTHON=python3.12))$\
	$(call need,$(PYTHON) -c 'import ensurepip',Install Python's venv module (apt install python3-venv))
NEED_RUST = $(call need,test "$$(cargo --version | cut -d. -f2)" -ge 89,$\
	Install Rust 1.89 or later (from https://rustup.rs or with rustup update))$\
	$(call need,$(CC) --version,Install a C compiler (apt install build-essential))

# An installer's output is shown only if it fails.
LOG := $(VENV)/install.log
QUIETLY := >$(LOG) 2>&1 || { tail -n 40 $(LOG); echo "That step failed. All of its output is in $(LOG)"; exit 1; }

$(VENV)/.created:
	@$(NEED_PYTHON)$(NEED_RUST)
	@echo "Step 1 of 2: making a Python environment in $(VENV) (a few seconds)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install "pip>=25.1" "maturin>=1.16,<2" $(QUIETLY)
	@touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml $(RUST_SOURCES)
	@$(NEED_RUST)
	@echo "Step 2 of 2: compiling (3 to 6 minutes on two cores the first time; to watch: tail -f $(LOG))"
	@$(BIN)/maturin develop --release $(QUIETLY)
	@touch $@

$(VENV)/.tools: $(VENV)/.created pyproject.toml | $(VENV)/.built
	@echo "Installing the tools for tests, and every extra (about 2 minutes)"
	@$(BIN)/python -m pip install --group dev $(QUIETLY)
	@$(BIN)/maturin develop --release --extras $(EXTRAS) $(QUIETLY)
	@touch $@
