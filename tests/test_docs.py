"""The examples in docstrings, in the manual and in examples/ run, and print what they show."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from machine import needs

import fastidx as fx

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if ">>>" in page.read_text()
]


def run_examples(name, text):
    test = doctest.DocTestParser().get_doctest(text, {"fx": fx, "np": np}, name, name, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.parametrize("name", [name for name in fx.__all__ if name.islower()] + ["Accumulator"])
def test_every_function_has_an_example_that_runs(name):
    run_examples(name, getattr(fx, name).__doc__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual(page):
    for name in re.findall(r">>> import (\w+)", page.read_text()):
        needs(name)
    run_examples(page.name, page.read_text().replace("```", "\n"))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # as torch_geometric is imported
@pytest.mark.parametrize("script", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_example_scripts_check_their_own_answers(script, tmp_path):
    extras = {"attention": "torch", "cluster": "distributed", "geometric": "torch_geometric"}
    needs((extras | {"climate": "xarray"}).get(script, "numpy"))
    command = [sys.executable, str(ROOT / "examples" / f"{script}.py")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "checked" in done.stdout
    if script in ("tour", "series"):
        assert (tmp_path / f"{script}.png").stat().st_size > 10_000
