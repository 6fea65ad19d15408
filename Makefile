# Needs only make and Python, of the version in .python-version or later. Everything is installed into $(VENV).
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?=
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# $(call check_python,INTERPRETER,OPERATOR) succeeds if INTERPRETER can create a virtual environment and
# "its version OPERATOR PYTHON_VERSION" is true.
check_python = $(1) -c "import ensurepip, sys; \
	sys.exit(not sys.version_info[:2] $(2) tuple(map(int, '$(PYTHON_VERSION)'.split('.'))))" 2>/dev/null

# Prints the path of an interpreter of PYTHON_VERSION or, if there is none, of a later version. Every candidate
# is executed, because a pyenv shim exists even where it fails, and masks the rest of PATH. pyenv's own
# directories are searched too: its shims run no other version than the one in .python-version.
find_python = IFS=:; directories="$$PATH$$(printf ':%s' "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/*/bin)"; \
	for operator in '==' '>='; do for directory in $$directories; do \
		for python in "$$directory"/python3 "$$directory"/python3.[1-9][0-9]; do \
			$(call check_python,"$$python",$$operator) && echo "$$python" && exit; \
		done; \
	done; done; \
	echo "Shoal needs Python $(PYTHON_VERSION) or later with the venv module, and none is on PATH." \
		"Install it, or set PYTHON to its path." >&2; exit 1

.PHONY: help demo test lint style types format docs stack chaos bench find-python prepare-venv

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-7s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.shoal ## Watch Shoal find a new topic in the bundled sample
	@"$(BIN)/shoal" demo $(ARGS)

test: $(VENV)/.shoal-dev ## Run the tests, on real Redis, Kafka, Prometheus and Chromium
	"$(BIN)/python" -m pytest $(ARGS)

lint: style types ## Check style, formatting and types

style: $(VENV)/.shoal-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .

# mypy cannot follow `package-dir`, so it reads a tree of symbolic links that is laid out like the wheel.
types: $(VENV)/.shoal-dev
	@tree=$$(mktemp -d) && trap 'rm -r "$$tree"' EXIT && cd "$$tree" && mkdir shoal && \
	ln -s "$(CURDIR)"/shoal/* "$(CURDIR)/bootstrap" "$(CURDIR)/worker" shoal && \
	ln -s "$(CURDIR)/benchmarks" "$(CURDIR)/tools" . && \
	"$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" --cache-dir "$(CURDIR)/.mypy_cache" \
		--explicit-package-bases shoal $(sort $(dir $(wildcard benchmarks/*.py tools/*.py)))

format: $(VENV)/.shoal-dev ## Sort imports and format the code
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

docs: $(VENV)/.shoal-dev ## Generate docs/settings.md from the code
	"$(BIN)/python" -m tools.settings_page

stack: $(VENV)/.shoal ## Run Kafka, Redis, Prometheus, a worker and the web server without Docker, until Ctrl-C
	@"$(BIN)/python" -m tools.stack $(ARGS)

chaos: $(VENV)/.shoal-dev ## Send documents through three workers with fault injection, and check every outcome
	"$(BIN)/python" -m tests.chaos $(ARGS)

# bootstrap_speed and kafka_speed exit with 1 if they miss a performance target, so make ignores their status.
bench: SHELL := bash -o pipefail
bench: $(if $(CORPORA),$(VENV)/.shoal-bench) ## Measure quality and speed on labelled corpora: make bench CORPORA=directory
	@test -d "$(CORPORA)" || { echo "CORPORA='$(CORPORA)' is not a directory. Run: make bench CORPORA=directory." \
		"A corpus is NAME.jsonl or NAME.jsonl.xz, with text and label on every line." >&2; exit 1; }
	@mkdir -p build/bench
	"$(BIN)/python" -m benchmarks.defaults "$(CORPORA)" | tee build/bench/defaults.md
	"$(BIN)/python" -m benchmarks.quality "$(CORPORA)" | tee build/bench/quality.md
	"$(BIN)/python" -m benchmarks.speed "$(CORPORA)" | tee build/bench/speed.md
	"$(BIN)/python" -m benchmarks.chart build/bench/quality.md build/bench/speed.md --output build/bench/chart.svg
	"$(BIN)/python" -m benchmarks.robustness "$(CORPORA)" | tee build/bench/robustness.md
	"$(BIN)/python" -m benchmarks.scale "$(CORPORA)" | tee build/bench/scale.md
	-"$(BIN)/python" -m benchmarks.bootstrap_speed "$(CORPORA)" | tee build/bench/bootstrap.txt
	-"$(BIN)/python" -m benchmarks.kafka_speed "$(CORPORA)" | tee build/bench/kafka.txt

find-python:
	@$(find_python)

# Creates $(VENV) if it is missing, and checks its interpreter on every run.
prepare-venv:
	@test -e "$(BIN)/pip" || { \
		python="$(PYTHON)"; test -n "$$python" || python=$$($(find_python)) || exit; \
		$(call check_python,"$$python",>=) || { \
			echo "Shoal needs Python $(PYTHON_VERSION) or later with the venv module, and PYTHON=$$python is" \
				"$$("$$python" --version 2>/dev/null || echo 'not runnable'). Unset PYTHON to search PATH." >&2; exit 1; }; \
		echo "Creating $(VENV) with $$("$$python" --version) ..."; "$$python" -m venv "$(VENV)"; }
	@$(call check_python,"$(BIN)/python",>=) || { \
		echo "Shoal needs Python $(PYTHON_VERSION) or later, and the interpreter of $(VENV) is" \
			"$$("$(BIN)/python" --version 2>/dev/null || echo 'not runnable'). Delete $(VENV) and run make again." >&2; exit 1; }

$(VENV)/.shoal: pyproject.toml | prepare-venv
	@echo "Installing Shoal into $(VENV) ..."
	@"$(BIN)/pip" install --quiet --disable-pip-version-check --editable .
	@touch "$@"

# The pattern's stem names one of pyproject.toml's extras.
$(VENV)/.shoal-%: pyproject.toml | prepare-venv
	@echo "Installing Shoal and its $* tools into $(VENV) ..."
	@"$(BIN)/pip" install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch "$(VENV)/.shoal" "$@"
