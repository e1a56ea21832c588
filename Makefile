BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test lint install

run: install
	"$(BIN)/python" -m ststorm.sample
	"$(BIN)/dvc" repro

test: install
	"$(BIN)/pytest" -n 3 --dist loadgroup

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: .venv/installed

.venv/installed: pyproject.toml uv.lock
	test -d .venv || python3 -m venv .venv
	test -x "$(BIN)/uv" || "$(BIN)/python" -m pip install --quiet uv
	"$(BIN)/uv" sync --frozen
	touch $@
