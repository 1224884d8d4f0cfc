"""The examples in the manual and in examples/ run and print what they show, and its tables hold."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from machine import needs

import fastidx as fx

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if ">>>" in page.read_text()
]
CALLS = {
    "reduce": lambda x, op, **q: fx.reduce(x, op, **q),
    "group_reduce": lambda x, op, **q: fx.group_reduce(x, [0, 0], op, **q),
    "segment_reduce": lambda x, op, **q: fx.segment_reduce(x, [0, 2], op, **q),
    "rolling": lambda x, op, **q: fx.rolling(x, 2, op, align="trailing", **q),
    "scan": lambda x, op, **q: fx.scan(x, op, **q),
    "scatter": lambda x, op, **q: fx.scatter(x.copy(), [0, 0], x, op, include_self=True),
    "fold": lambda x, op, **q: fx.fold(x[None], 2, op),
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual(page, monkeypatch):
    text = page.read_text().replace("```", "\n")
    for name in re.findall(r">>> (?:import|from) (\w+)", text):
        needs(name)
    monkeypatch.chdir(ROOT)
    # The README and the guide are read first, so they show their imports.
    scope = {"fx": fx, "np": np} if page.parent.name == "docs" else {}
    test = doctest.DocTestParser().get_doctest(text, scope, page.name, page.name, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def takes(function, op):
    x = np.array([1, 2] if op in ("and", "or", "xor") else [1.0, 2.0])
    needed = {"quantile": {"q": 0.5}, "ewm": {"alpha": 0.5}}
    needed |= {name: {"other": x} for name in ("cov", "corr", "slope")}
    known = inspect.signature(getattr(fx, function)).parameters
    try:
        CALLS[function](x, op, **{k: v for k, v in needed.get(op, {}).items() if k in known})
    except ValueError as error:
        assert "must be one of" in str(error)
        return False
    return True


@pytest.mark.parametrize(("page", "column"), [("README.md", 1), ("docs/ops.md", 0)])
def test_a_tick_stands_where_a_function_takes_an_op(page, column):
    table = next(x for x in (ROOT / page).read_text().split("\n\n") if "✓" in x)
    head, _, *rows = (line.split("|")[1:-1] for line in table.splitlines())
    assert len(rows) > 5
    for row in rows:
        for title, cell in zip(head[2:], row[2:], strict=True):
            functions, ops = (row[column], title) if column else (title, row[column])
            for op in re.findall(r"\w+", ops):
                assert takes(functions.strip(" `"), op) == ("✓" in cell), (functions, op)


def test_the_table_of_defaults():
    table = (ROOT / "docs/ops.md").read_text().partition("## Defaults")[2].split("\n\n")[1]
    words = {"must be given": inspect.Parameter.empty, "all axes": None}
    for names, op, axis in (line.split("|")[1:-1] for line in table.splitlines()[2:]):
        for name in re.findall(r"\w+", names):
            known = inspect.signature(getattr(fx, name)).parameters
            for key, cell in (("op", op.strip(" `")), ("axis", axis.strip())):
                if cell:
                    assert known[key].default == (words[cell] if cell in words else eval(cell))
                else:
                    assert key not in known


def test_the_guide_s_plots_can_be_drawn(tmp_path, monkeypatch):
    for name in ("matplotlib", "skimage", "xarray", "dask", "networkx", "torch"):
        needs(name)
    monkeypatch.chdir(ROOT)
    runpy.run_path("docs/pictures/draw.py")["main"](tmp_path)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == sorted(path.name for path in ROOT.glob("docs/pictures/*.png"))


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
