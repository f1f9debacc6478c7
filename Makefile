PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo check test lint bench clean distclean

# SWI-Prolog's pack_install runs `make`, `make check` and `make install`. The pack gets an
# environment of its own only if there is no Python with the package yet.
ifdef SWIPL_PACK_VERSION
HAS_PACKAGE := $(shell "$${SITCALC_PYTHON:-$(PYTHON)}" -c 'import sitcalc.errors; print(1)' 2>/dev/null)
endif

install: $(if $(HAS_PACKAGE),,.venv/installed)
	@sh scripts/install-programs.sh swipl

demo: install
	$(BIN)/python examples/paper.py

check: install
	"$${SWIPL:-swipl}" -g "load_theory('examples/wall.pl'), bel(h > 1, B), B > 0.99" -t halt prolog/sitcalc.pl

test: install lint
	@sh scripts/install-programs.sh dot
	swipl --on-warning=status --on-error=status -g run_tests -t halt tests/prolog/*.plt
	$(BIN)/pytest -q

lint: install .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	swipl --on-warning=status --on-error=status -g check -t halt $$(find prolog -name '*.pl')

bench: install .venv/bench
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/features.py

clean distclean:
	rm -rf .venv .mypy_cache .pytest_cache .ruff_cache dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/test .venv/bench: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[$(@F)]"
	@touch $@
