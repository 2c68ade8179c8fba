PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PARTS := analysis configs controller core robot_bridge sim_bridge trainer
MCAP_CLIENT := tests/core/recording/mcap_client
export ORT_DISABLE_TELEMETRY := 1
# Tests start hundreds of processes, and each would otherwise compile ontick anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test untimed-tests lint bench arm-wheels

setup: $(VENV)/.has-all

demo: setup
	$(BIN)/ontick demo

# Tests that follow the wall clock run after the others. Those of whole commands train, so they run alone.
test: lint untimed-tests build/ros/.has-ros
	$(BIN)/pytest -n 2 --dist worksteal -m realtime --ignore tests/app $(PYTEST_ARGS)
	$(BIN)/pytest -m realtime tests/app $(PYTEST_ARGS)

untimed-tests: $(VENV)/.has-dev $(MCAP_CLIENT)/node_modules
	$(BIN)/pytest -n 2 --dist worksteal -m "not realtime" $(PYTEST_ARGS)

# mypy needs the folders under the name that they install as, so it reads a tree of links.
lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/ontick
	ln -s $(abspath $(filter-out %/__pycache__,$(wildcard app/*)) $(PARTS)) build/typing/ontick/
	cd build/typing && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p ontick

# Fails unless the controller and the serial drivers need only wheels on a 64-bit Raspberry Pi.
arm-wheels: $(VENV)/.has-dev
	$(BIN)/pip install --quiet --dry-run --ignore-installed --target build/arm --only-binary :all: \
		--python-version $(shell cat .python-version) $(foreach libc,2014 _2_26 _2_27 _2_28 _2_34,--platform manylinux$(libc)_aarch64) '.[feetech,hardware]'

# Foxglove's MCAP reader. Without Node.js, its test is skipped.
$(MCAP_CLIENT)/node_modules: $(MCAP_CLIENT)/package.json
	! command -v npm >/dev/null || npm install --prefix $(MCAP_CLIENT) --no-package-lock --no-audit --no-fund --silent

bench: $(VENV)/.has-dev build/peers/.has-peers build/ros/.has-ros
	$(BIN)/python -m benchmarks $(BENCH)

# Other projects' programs, each set in an environment of its own.
build/peers/.has-peers: benchmarks/peers/requirements.txt
build/ros/.has-ros: examples/ros2/requirements.txt
build/peers/.has-peers build/ros/.has-ros:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $^
	touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt
	$(PYTHON) scripts/install.py $(VENV) $*
	touch $@
