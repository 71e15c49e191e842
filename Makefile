# Needs Python 3.11 or later and Rust. Everything else is installed into .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
RUST_SOURCES := Cargo.toml Cargo.lock .cargo/config.toml $(shell find rust_compare -name '*.rs' -o -name Cargo.toml)

export PATH := $(CURDIR)/$(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/$(VENV)

.PHONY: demo test lint lint-python lint-rust bytecode bench wheel sdist try-install snapshots install eval-full screenshot

demo: install
	rm -rf build/demo
	$(BIN)/nlsql demo build/demo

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

# The full ladder on Mini-Dev. It calls MODEL, which may be several: see docs/ablations.md.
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

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1" "maturin>=1.16,<2"
	touch $@

$(VENV)/.tools: $(VENV)/.created pyproject.toml
	$(BIN)/python -m pip install --quiet --group dev
	$(BIN)/maturin develop --release --quiet --extras bigquery,cluster,duckdb,mysql,pipeline,postgres,snowflake,tracing,trino
	touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml $(RUST_SOURCES)
	$(BIN)/maturin develop --release --quiet
	touch $@
