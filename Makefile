BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test quick gpu lint docs install

run: install
	"$(BIN)/python" -m ststorm.sample
	"$(BIN)/ststorm" upgrade
	"$(BIN)/dvc" repro

test: install
	"$(BIN)/pytest" -n 3 --dist loadgroup

quick: install
	"$(BIN)/pytest" -n 2 --dist loadgroup -m "not slow"

gpu: install
	"$(BIN)/python" -c "from ststorm.hardware import Hardware; Hardware('cuda')"
	"$(BIN)/pytest" tests/training/test_cuda.py
	"$(BIN)/python" benchmarks/gpu.py

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: install
	"$(BIN)/python" docs/reference.py

install: .venv/installed

.venv/installed: .python-version pyproject.toml uv.lock
	test -d .venv || python$$(cat .python-version) -m venv .venv
	test -x "$(BIN)/uv" || "$(BIN)/python" -m pip install --quiet uv
	"$(BIN)/uv" sync --frozen
	touch $@
