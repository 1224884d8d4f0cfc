# Each target sets up its own environment in .venv, and rebuilds the kernels if they have changed.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint build

demo: build
	$(BIN)/python examples/tour.py $(IMAGE)

test: build
	$(BIN)/python -m pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

build: .venv/ready
	$(BIN)/python setup.py --quiet build_ext --inplace

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb')); \
	print(*p['build-system']['requires'], *sum(p['project']['optional-dependencies'].values(), []), sep='\n')" \
	> .venv/requirements.txt
	$(BIN)/python -m pip install --quiet -r .venv/requirements.txt
	$(BIN)/python -c "import os, site; print(os.getcwd(), file=open(site.getsitepackages()[0] + '/fastidx.pth', 'w'))"
	touch $@
