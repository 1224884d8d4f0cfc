"""Imports run one way, from each layer to those before it."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import fastidx as fx

LAYERS = "_version _model _arrays _cpu _gpu _inputs _core _primitives _api _autodiff _frameworks"
ROOT = Path(fx.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*ROOT.glob("_*/**/*.py"), *ROOT.glob("**/*.pyi"), ROOT / "_version.py"]
}


def imported_by(module):
    """Also within functions."""
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else source for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return {name for name in found if name.partition(".")[0] == "fastidx"}


def layer(module):
    return LAYERS.split().index(module.split(".")[1])


def test_no_layer_imports_a_later_one():
    pairs = [(module, other) for module in MODULES for other in imported_by(module)]
    assert len(pairs) > len(MODULES)
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)
