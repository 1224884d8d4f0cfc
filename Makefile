# Each target sets up its own environment in .venv, and rebuilds the kernels if they have changed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint compilers build sanitize build-sanitized wheel site gpu-test gpu-time peers dashboard compare
.PRECIOUS: .venv/extra-%

# Only this processor's instruction set is built, unless a target or the caller asks for all.
export FASTIDX_BUILD_ISA ?= native
test-all wheel dashboard compare: export FASTIDX_BUILD_ISA = all

demo: build .venv/extra-demo
	$(BIN)/python examples/tour.py $(IMAGE)

# The workers share the cores, where PyTorch's idle threads would spin for milliseconds.
test test-all sanitize: export GOMP_SPINCOUNT = 3000
pytest = -m pytest -n auto --maxprocesses 8 --dist worksteal

test: build .venv/extra-test
	$(BIN)/python $(pytest) --core

# Adds the frameworks, the manual's examples, the CUDA compiler and the GPU's emulator.
test-all: test .venv/extra-test-frameworks
	$(BIN)/python $(pytest) --beyond-core
	$(BIN)/python $(pytest) --device emulator

lint: .venv/extra-lint .venv/extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs micromamba, to install the compilers.
compilers: .venv/extra-compilers
	PYTHONPATH=. $(BIN)/python .ci/compilers.py

build: .venv/ready
	$(BIN)/python setup.py --quiet build_ext --inplace

# The tests of `make test`, on kernels built with GCC's AddressSanitizer and UBSan.
# TESTS takes pytest's arguments.
sanitized = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	PYTHONSAFEPATH=1 PYTHONPATH=$(CURDIR)/build/sanitize/lib $(BIN)/python
sanitize: build-sanitized .venv/extra-test
	$(sanitized) -c "import fastidx._cpu as cpu; assert b'__asan_init' in open(cpu.__file__, 'rb').read()"
	$(sanitized) $(pytest) --core --capture sys -m "not native" $(TESTS)

build-sanitized: .venv/ready
	FASTIDX_SANITIZE=1 $(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib build/sanitize/lib

wheel: .venv/extra-wheel
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/wheel

site: build .venv/extra-site
	$(BIN)/python docs/pages.py
	$(BIN)/zensical build --clean
	@echo "To read it: $(BIN)/zensical serve"

peers: build .venv/extra-benchmarks
	$(BIN)/python -m benchmarks.compare --chart docs/peers.svg

# asv builds each commit for itself. ASV passes it options, such as ASV="--bench Gather".
COMMITS ?= HEAD^!
dashboard: .venv/machine
	$(BIN)/asv run --skip-existing $(ASV) '$(COMMITS)'
	$(BIN)/asv publish
	@echo "To look at it: $(BIN)/asv preview"

OLD ?= HEAD~1
NEW ?= HEAD
compare: .venv/machine
	$(BIN)/asv continuous --factor 1.25 --attribute rounds=3 $(ASV) $(OLD) $(NEW)

.venv/machine: .venv/extra-benchmarks
	$(BIN)/asv machine --yes
	touch $@

# These use the environment that they find, so that they need no network.
gpu-test:
	PYTHON=$(PYTHON) .ci/gpu test $(TESTS)

gpu-time:
	PYTHON=$(PYTHON) .ci/gpu time

# Installs a list from pyproject.toml, without building the package as pip would.
install = $(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))$(1), sep='\n')" \
	> $@.txt && $(BIN)/python -m pip install --quiet --no-compile -r $@.txt

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(call install,['build-system']['requires'])
	$(BIN)/python -c "import os, site; print(os.getcwd(), file=open(site.getsitepackages()[0] + '/fastidx.pth', 'w'))"
	touch $@

.venv/extra-%: .venv/ready
	$(call install,['project']['optional-dependencies']['$*'])
	touch $@
